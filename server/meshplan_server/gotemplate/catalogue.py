"""Every function that a template may call, and what differs between Nomad releases.

A signature lists the kinds of the parameters and then of the result, by their names in `Kind`.
"..." marks a parameter that may repeat or be absent. Releases are written as in `versions`. They
follow the Go, consul-template and Sprig that each release was built with. Nomad adds no function.
"""

ELSE_WITH = "1.9.0-"  # Go 1.23
RANGE_OVER_INTEGER = "1.9.7-"  # Go 1.24
LONG_NAMES_OF_CLASSES = "1.10.6-"  # Go 1.25, for a pattern such as \p{Letter}
# Until consul-template 0.42, `nomadVar` gives a nil pointer while the variable is being fetched.
# Which of Enterprise's later patches took that release is not known.
UNREAD_VARIABLE_IS_NIL = "-1.8.21 1.9.0-1.10.9 1.11.0-1.11.4 2.0.0-2.0.1"
SLASH_IN_ENV_NAME = "1.9.0-"  # go-envparse 0.1.0
# Parameters after "?" in a query to Consul, such as "web?ns=shop".
SERVICE_QUERY_PARAMETERS = "1.5.11-1.6.0 1.6.4-"  # consul-template 0.35
QUERY_PARAMETERS = "1.5.14-1.6.0 1.6.7-1.7.0 1.7.4-"  # consul-template 0.36
SAMENESS_GROUPS = "1.6.13-1.7.0 1.7.10-1.8.0 1.8.2-"  # consul-template 0.39

BUILT_IN = {
    "any -> bool": "not",
    "any -> int": "len",
    "any any -> bool": "ge gt le lt ne",
    "any any... -> any": "and call index or slice",
    "any any... -> bool": "eq",
    "any... -> string": "html js print println urlquery",
    "string any... -> string": "printf",
}

CONSUL_TEMPLATE = {
    "-> scratch": "scratch",
    "-> other_list": "partitions",
    "any -> groups": "byTag",
    "any -> object": "byPort",
    "any -> string": "toJSON toJSONPretty toTOML toUnescapedJSON toUnescapedJSONPretty toYAML",
    "any any -> any": "add divide maximum minimum modulo multiply subtract",
    "any any -> bool": "contains in",
    "any... -> loop": "loop",
    "any... -> nomad_instances": "nomadService",
    "any... -> string": "spew_dump spew_sdump",
    "bool... -> strings": "datacenters",
    "dict -> dict": "explodeMap",
    "dict dict -> dict": "mergeMapWithOverride",
    "dict dict object... -> dict": "mergeMap",
    "int string -> string": "indent",
    "list any -> bool": "containsAll containsAny containsNone containsNotAll",
    "pairs -> dict": "explode",
    "pairs -> groups": "byKey",
    "string -> any": "parseJSON parseYAML",
    "string -> bool": "keyExists nomadVarExists parseBool",
    "string -> float": "parseFloat",
    "string -> int64": "parseInt parseUint",
    "string -> other_list": "importedServices",
    "string -> pairs": "ls safeLs safeTree tree",
    "string -> string": """base64Decode base64Encode base64URLDecode base64URLEncode env file key
        md5sum mustEnv sha256Hex toLower toTitle toUpper trimSpace""",
    "string -> strings": "secrets",
    "string -> variable": "nomadVar",
    "string any... -> string": "executeTemplate spew_printf spew_sprintf",
    "string instances -> groups": "byMeta",
    "string string -> bool": "regexMatch",
    "string string -> string": "envOrDefault hmacSHA256Hex keyOrDefault trim trimPrefix trimSuffix",
    "string string -> strings": "split",
    "string string string -> string": "regexReplaceAll replaceAll",
    "string string string -> string_map": "splitToMap",
    "string string string string string... -> string": "writeToFile",
    "string string... -> string": "plugin",
    "string strings -> string": "join",
    "string... -> any": "caLeaf node pkiCert",
    "string... -> instances": "connect service",
    "string... -> nodes": "nodes",
    "string... -> other_list": "caRoots exportedServices peerings",
    "string... -> paths": "nomadVarList nomadVarListSafe",
    "string... -> secret": "secret",
    "string... -> services": "nomadServices services",
    "string... -> string": "sockaddr timestamp",
}

SPRIG_PREFIX = "sprig_"
SPRIG = {
    "-> time": "now",
    "-> string": "hello uuidv4",
    "any -> any": "deepCopy first last mustDeepCopy mustFirst mustLast",
    "any -> bool": "empty",
    "any -> float": "add1f ceil float64 floor",
    "any -> int": "int",
    "any -> int64": "add1 int64 toDecimal",
    "any -> list": """compact initial mustCompact mustInitial mustRest mustReverse mustUniq rest
        reverse uniq""",
    "any -> strings": "sortAlpha toStrings",
    "any -> string": """ago duration durationRound htmlDate kindOf mustToJson mustToPrettyJson
        mustToRawJson toJson toPrettyJson toRawJson toString typeOf""",
    "any any -> bool": "deepEqual has mustHas",
    "any any -> int64": "div mod sub",
    "any any -> list": "append mustAppend mustPrepend mustPush prepend push",
    "any any bool -> any": "ternary",
    "any any... -> any": "default mustSlice slice",
    "any any... -> float": "divf maxf minf mulf subf",
    "any any... -> int64": "biggest max min mul",
    "any any... -> list": "mustWithout without",
    "any int float... -> float": "round",
    "any string -> string": "htmlDateInZone",
    "any... -> any": "coalesce dig",
    "any... -> bool": "all any",
    "any... -> float": "addf",
    "any... -> int64": "add",
    "any... -> dict": "dict",
    "any... -> list": "concat list tuple",
    "any... -> string": "cat quote squote",
    "int -> ints": "until",
    "int -> string": "randAlpha randAlphaNum randAscii randBytes randNumeric",
    "int any -> other_list": "chunk mustChunk",
    "int int -> int": "randInt",
    "int int int -> ints": "untilStep",
    "int int string -> string": "abbrevboth substr",
    "int string -> string": "abbrev indent nindent repeat trunc wrap",
    "int string string -> string": "wrapWith",
    "int string string string string -> string": "derivePassword",
    "int... -> string": "seq",
    "dict -> list": "values",
    "dict -> string": "urlJoin",
    "dict dict... -> any": "merge mergeOverwrite mustMerge mustMergeOverwrite",
    "dict string -> any": "get",
    "dict string -> bool": "hasKey",
    "dict string -> dict": "unset",
    "dict string any -> dict": "set",
    "dict string... -> dict": "omit pick",
    "dict... -> strings": "keys",
    "time -> string": "unixEpoch",
    "string -> any": "fromJson mustFromJson",
    "string -> bool": "isAbs osIsAbs",
    "string -> int": "atoi",
    "string -> dict": "urlParse",
    "string -> object": "semver",
    "string -> string": """adler32sum b32dec b32enc b64dec b64enc base bcrypt camelcase clean dir
        env expandenv ext fail genPrivateKey getHostByName initials kebabcase lower nospace osBase
        osClean osDir osExt regexQuoteMeta sha1sum sha256sum sha512sum shuffle snakecase swapcase
        title trim untitle upper""",
    "string any -> bool": "kindIs typeIs typeIsLike",
    "string any -> string": "date join",
    "string any string -> string": "dateInZone date_in_zone",
    "string dict... -> list": "pluck",
    "string int -> certificate": "genCA",
    "string int string -> certificate": "genCAWithKey",
    "string int string -> string_map": "splitn",
    "string list list int -> certificate": "genSelfSignedCert",
    "string list list int certificate -> certificate": "genSignedCert",
    "string list list int certificate string -> certificate": "genSignedCertWithKey",
    "string list list int string -> certificate": "genSelfSignedCertWithKey",
    "string time -> time": "dateModify date_modify mustDateModify must_date_modify",
    "string string -> bool": "contains hasPrefix hasSuffix mustRegexMatch regexMatch semverCompare",
    "string string -> certificate": "buildCustomCert",
    "string string -> string_map": "split",
    "string string -> strings": "splitList",
    "string string -> time": "mustToDate toDate",
    "string string -> string": """decryptAES encryptAES htpasswd mustRegexFind regexFind trimAll
        trimPrefix trimSuffix trimall""",
    "string string int -> strings": "mustRegexFindAll mustRegexSplit regexFindAll regexSplit",
    "string string int -> string": "plural",
    "string string string -> string": """mustRegexReplaceAll mustRegexReplaceAllLiteral
        regexReplaceAll regexReplaceAllLiteral replace""",
}

# Functions that only some releases have.
RELEASES = {
    "1.4.2-": "mustEnv",
    # consul-template 0.31, which also moved from Sprig 2.22 to 3.2
    "1.4.13-1.5.0 1.5.9-": """splitToMap
        sprig_add1f sprig_addf sprig_all sprig_any sprig_bcrypt sprig_chunk sprig_dig
        sprig_divf sprig_duration sprig_durationRound sprig_fromJson sprig_genCAWithKey
        sprig_genSelfSignedCertWithKey sprig_genSignedCertWithKey sprig_get sprig_htpasswd
        sprig_maxf sprig_minf sprig_mulf sprig_mustAppend sprig_mustChunk sprig_mustCompact
        sprig_mustDateModify sprig_mustDeepCopy sprig_mustFirst sprig_mustFromJson
        sprig_mustHas sprig_mustInitial sprig_mustLast sprig_mustMerge
        sprig_mustMergeOverwrite sprig_mustPrepend sprig_mustPush sprig_mustRegexFind
        sprig_mustRegexFindAll sprig_mustRegexMatch sprig_mustRegexReplaceAll
        sprig_mustRegexReplaceAllLiteral sprig_mustRegexSplit sprig_mustRest
        sprig_mustReverse sprig_mustSlice sprig_mustToDate sprig_mustToJson
        sprig_mustToPrettyJson sprig_mustToRawJson sprig_mustUniq sprig_mustWithout
        sprig_must_date_modify sprig_osBase sprig_osClean sprig_osDir sprig_osExt
        sprig_osIsAbs sprig_randInt sprig_regexQuoteMeta sprig_seq sprig_subf
        sprig_toRawJson""",
    "1.5.11-1.6.0 1.6.4-": "hmacSHA256Hex",
    "1.5.16-1.6.0 1.6.9-1.7.0 1.7.6-": "peerings",
    "1.6.13-1.7.0 1.7.10-1.8.0 1.8.2-": "byPort exportedServices partitions",
    "1.9.5-": "sprig_sha512sum",
    "1.11.2-": "importedServices",
    # consul-template 0.41 dropped the functions that Sprig lists as not repeatable.
    "-1.8.14 1.9.0-1.9.10 1.10.0-1.10.2": """
        sprig_date sprig_dateInZone sprig_dateModify sprig_date_in_zone sprig_date_modify
        sprig_env sprig_expandenv sprig_getHostByName sprig_htmlDate sprig_htmlDateInZone
        sprig_now sprig_randAlpha sprig_randAlphaNum sprig_randAscii sprig_randNumeric
        sprig_uuidv4""",
    "1.4.13-1.5.0 1.5.9-1.8.14 1.9.0-1.9.10 1.10.0-1.10.2": "sprig_randBytes",
}

# Functions that a client refuses to run unless its `function_denylist` was changed.
DISABLED_BY_DEFAULT = {
    "-": "plugin writeToFile",
    "1.7.16-1.8.0 1.8.8-1.9.0 1.9.4-": "executeTemplate",
}

# Functions whose signature takes any number of arguments, but which then insist on one of these.
ARGUMENT_COUNTS = {
    **dict.fromkeys(("executeTemplate", "loop"), (1, 2)),
    **dict.fromkeys(("datacenters", "exportedServices", "timestamp"), (0, 1)),
    **dict.fromkeys(("nomadVarList", "nomadVarListSafe"), (0, 1)),
    "nomadService": (1, 3),
}
LEAST_ARGUMENTS = {"eq": 2, "sprig_dig": 3}
