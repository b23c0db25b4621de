"""What the name of a file says of its content."""

JINJA_SUFFIXES = (".j2", ".jinja", ".jinja2")
TEMPLATE_SUFFIXES = (
    *JINJA_SUFFIXES,
    *(".ctmpl", ".envsubst", ".erb", ".gotmpl", ".in", ".levant"),
    *(".template", ".tftpl", ".tmpl", ".tpl"),
)
