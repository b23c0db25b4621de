"""What the name of a file says of its content."""

from pathlib import PurePosixPath

JINJA_SUFFIXES = (".j2", ".jinja", ".jinja2")
TEMPLATE_SUFFIXES = (
    *JINJA_SUFFIXES,
    *(".ctmpl", ".envsubst", ".erb", ".gotmpl", ".in", ".levant"),
    *(".template", ".tftpl", ".tmpl", ".tpl"),
)
# A job in a file that is called no more than this goes by its folder's name.
GENERIC_NAMES = frozenset(("deploy", "job", "main", "nomad"))


def job_named_by(path: str) -> str:
    """That is "web" for `web.nomad.hcl`, `web.staging.nomad` and `web/job.hcl`."""
    file = PurePosixPath(path.replace("\\", "/"))
    stem = file.name.partition(".")[0]
    return file.parent.name if stem in GENERIC_NAMES else stem


def is_named_as_a_template(name: str) -> bool:
    """The suffix may come before that of the job, as in `web.tpl.hcl`."""
    return name.removesuffix(".hcl").removesuffix(".nomad").endswith(TEMPLATE_SUFFIXES)
