"""Templates that fail on their constants, each beside a near one that renders.

A row has the text that fails, words of the message, and the text that renders. A real client is
held to both in tests/real/test_template_constants.py, where the variable `nomad/jobs`, the secret
`secret/app` and the key `app/size` exist.
"""

IN_VARIABLE = '{{ with nomadVar "nomad/jobs" }}%s{{ end }}'

CALLS = [
    # Queries
    ('{{ service "web|healthy" }}', "health filter", '{{ service "web|passing,warning" }}'),
    ('{{ service (printf "%s:%d" "web" 80) }}', "query", '{{ service (printf "%s-%v" "web" 80) }}'),
    ('{{ keyExists "a@b.test/c" }}', "malformed query", '{{ keyExists "a/b c" }}'),
    ('{{ secret "secret/%s" "app" }}', 'no "="', '{{ secret (print "secret/" "app") }}'),
    ("{{ datacenters true false }}", "0 or 1", "{{ datacenters false }}"),
    ('{{ nomadService "1" "k" "web" }}', "its count", '{{ nomadService 1 "k" "web" }}'),
    # Patterns and other formats
    ('{{ regexMatch "a(?=b)" (key "app/size") }}', "Go refuses", '{{ regexMatch "a(?:b)" "a" }}'),
    ('{{ sprig_regexFind `(a)\\1` "a" }}', "Go refuses", '{{ sprig_regexFind `\\pL\\Q(` "a" }}'),
    ('{{ base64Decode "YQ" }}', "not base64", '{{ base64Decode "YQ==\\n" }}'),
    ('{{ base64URLDecode "a+b/" }}', "not base64", '{{ base64URLDecode "a-b_" }}'),
    ('{{ parseInt "9223372036854775808" }}', "whole", '{{ parseInt "-9223372036854775808" }}'),
    ('{{ parseJSON "NaN" }}', "JSON", '{{ parseJSON "" }}'),
    ('{{ parseYAML "a: b: c" }}', "YAML", '{{ parseYAML "a:\\tb" }}'),
    (
        '{{ sprig_semverCompare ">=1" "latest" }}',
        "version",
        '{{ sprig_semverCompare "~1.x" "v1" }}',
    ),
    ('{{ sprig_urlParse "10.0.0.1:80" }}', "URL", '{{ sprig_urlParse "web:80" }}'),
    (
        '{{ sockaddr "GetInterfaceIP" "lo" }}',
        "expression",
        '{{ sockaddr "GetInterfaceIP" `"lo"` }}',
    ),
    # Values
    ("{{ 4 | divide 0 }}", "by zero", "{{ 4.5 | divide 0 }}"),
    ('{{ sprig_div 4 "many" }}', "by zero", '{{ sprig_div 4 "2" }}'),
    ('{{ sprig_repeat -1 "a" }}', "negative", '{{ sprig_repeat 0 "a" }}'),
    (
        '{{ index (split "," (env "PAIRS")) 2 }}',
        "outside",
        '{{ index (split "," (env "PAIRS")) 1 }}',
    ),
    ('{{ slice "abc" 1 4 }}', "bounds", '{{ sprig_substr 1 4 "abc" }}'),
    ('{{ (parseJSON "{}").a.b }}', "of nothing", '{{ ((parseJSON "{}").a).b }}'),
    (
        '{{ $all := sprig_dict }}{{ len (index $all "a") }}',
        "is given nothing",
        '{{ $all := sprig_dict }}{{ $_ := sprig_set $all "a" "b" }}{{ len (index $all "a") }}',
    ),
    (
        '{{ if eq (env "WORD") "gold" }}{{ sprig_fail "no" }}{{ end }}',
        "ends the rendering",
        '{{ if eq (env "WORD") "gold" }}{{ 1 | add 1 }}{{ end }}',
    ),
    # Types
    ('{{ sprig_list "a" | join "," }}', "of strings", '{{ sprig_list "a" | sprig_join "," }}'),
    (
        '{{ containsAll (split "," "a") (sprig_list "a") }}',
        "a list of any values",
        '{{ containsAll (sprig_concat (split "," "a")) (sprig_list "a") }}',
    ),
    ('{{ indent (add 1 1) "a" }}', "64-bit", '{{ indent (add 1 1 | sprig_int) "a" }}'),
    ("{{ 2.0 | sprig_until }}", "decimal", "{{ sprig_until 2.0 }}"),
    ("{{ modulo 2 1.5 }}", "whole numbers", "{{ multiply 2 1.5 }}"),
    ('{{ eq "a" "b" 1 }}', "cannot compare", '{{ eq "a" "a" 1 }}'),
    ('{{ sprig_first "a,b" }}', "takes a list", '{{ sprig_first (split "," "a,b") }}'),
    ('{{ ls "app" | byTag }}', "instances", '{{ service "web" | byTag }}'),
    ("{{ loop 2 }}", "written out", "{{ range loop 2 }}{{ . }}{{ end }}"),
    ('{{ scratch.Put "a" 1 }}', "no such field", '{{ scratch.Set "a" 1 }}'),
    ('{{ (service "web").Port }}', "of a list", '{{ range service "web" }}{{ .Port }}{{ end }}'),
    (IN_VARIABLE % "{{ .size | toUpper }}", "an item", IN_VARIABLE % "{{ .size.Value | toUpper }}"),
    (IN_VARIABLE % '{{ eq .size "4" }}', "an item", IN_VARIABLE % '{{ eq (print .size) "4" }}'),
    (IN_VARIABLE % '{{ env "WORD" | parseInt }}', "whole", IN_VARIABLE % '{{ env "WORD" | len }}'),
    # The first rendering, in which every lookup is empty
    ('{{ index (ls "app") 0 }}', "empty list", '{{ with ls "app" }}{{ index . 0 }}{{ end }}'),
    (
        "{{ $all := nodes }}{{ (index $all 0).Node }}",
        "empty list",
        "{{ (sprig_first nodes).Node }}",
    ),
    ('{{ slice (secrets "secret") 0 1 }}', "bounds", '{{ sprig_slice (secrets "secret") 0 1 }}'),
    ("{{ (sprig_first nodes).Node | toUpper }}", "is nothing", "{{ len nomadVarList }}"),
    ('{{ 8 | divide (key "app/size" | parseInt) }}', "zero", '{{ key "app/size" | parseInt }}'),
    ('{{ (nomadVar "nomad/jobs").size }}', "not been read", IN_VARIABLE % "{{ .size }}"),
    (
        '{{ (secret "secret/app").Data.size | toUpper }}',
        "is nothing",
        '{{ with secret "secret/app" }}{{ .Data.size | toUpper }}{{ end }}',
    ),
    (
        '{{ if keyExists "app/size" }}{{ else }}{{ sprig_fail "no size" }}{{ end }}',
        "ends the rendering",
        '{{ if keyExists "app/size" }}{{ 8 | divide (keyOrDefault "a" "2" | parseInt) }}{{ end }}',
    ),
    (
        IN_VARIABLE % '{{ index (service "web") 0 }}',
        "empty list",
        IN_VARIABLE % '{{ if service "web" }}{{ index (service "web") 0 }}{{ end }}',
    ),
]
