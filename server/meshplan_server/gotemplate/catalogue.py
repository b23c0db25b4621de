"""Every function that a template may call, and what differs between Nomad releases.

A signature lists the parameters and then the result. "object" is a list, map or record, and "..."
marks a parameter that may repeat or be absent. Releases are written as in `versions`. They follow
the Go, consul-template and Sprig that each release was built with; Nomad adds no function itself.
"""

ELSE_WITH = "1.9.0-"  # Go 1.23
RANGE_OVER_INTEGER = "1.9.7-"  # Go 1.24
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
    "-> object": "partitions scratch",
    "any -> object": "byPort byTag",
    "any -> string": "toJSON toJSONPretty toTOML toUnescapedJSON toUnescapedJSONPretty toYAML",
    "any any -> any": "add divide maximum minimum modulo multiply subtract",
    "any any -> bool": "contains in",
    "any... -> object": "loop nomadService",
    "any... -> string": "spew_dump spew_sdump",
    "bool... -> object": "datacenters",
    "int string -> string": "indent",
    "object -> object": "byKey explode explodeMap",
    "object any -> bool": "containsAll containsAny containsNone containsNotAll",
    "object object -> object": "mergeMapWithOverride",
    "object object object... -> object": "mergeMap",
    "string -> any": "parseJSON parseYAML",
    "string -> bool": "keyExists nomadVarExists parseBool",
    "string -> float": "parseFloat",
    "string -> int": "parseInt parseUint",
    "string -> object": "importedServices ls nomadVar safeLs safeTree secrets tree",
    "string -> string": """base64Decode base64Encode base64URLDecode base64URLEncode env file key
        md5sum mustEnv sha256Hex toLower toTitle toUpper trimSpace""",
    "string any... -> string": "executeTemplate spew_printf spew_sprintf",
    "string object -> object": "byMeta",
    "string object -> string": "join",
    "string string -> bool": "regexMatch",
    "string string -> object": "split",
    "string string -> string": "envOrDefault hmacSHA256Hex keyOrDefault trim trimPrefix trimSuffix",
    "string string string -> object": "splitToMap",
    "string string string -> string": "regexReplaceAll replaceAll",
    "string string string string string... -> string": "writeToFile",
    "string string... -> string": "plugin",
    "string... -> any": "caLeaf node pkiCert secret",
    "string... -> object": """caRoots connect exportedServices nodes nomadServices nomadVarList
        nomadVarListSafe peerings service services""",
    "string... -> string": "sockaddr timestamp",
}

SPRIG_PREFIX = "sprig_"
SPRIG = {
    "-> object": "now",
    "-> string": "hello uuidv4",
    "any -> any": "deepCopy first last mustDeepCopy mustFirst mustLast",
    "any -> bool": "empty",
    "any -> float": "add1f ceil float64 floor",
    "any -> int": "add1 int int64 toDecimal",
    "any -> object": """compact initial mustCompact mustInitial mustRest mustReverse mustUniq rest
        reverse sortAlpha toStrings uniq""",
    "any -> string": """ago duration durationRound htmlDate kindOf mustToJson mustToPrettyJson
        mustToRawJson toJson toPrettyJson toRawJson toString typeOf""",
    "any any -> bool": "deepEqual has mustHas",
    "any any -> int": "div mod sub",
    "any any -> object": "append mustAppend mustPrepend mustPush prepend push",
    "any any bool -> any": "ternary",
    "any any... -> any": "default mustSlice slice",
    "any any... -> float": "divf maxf minf mulf subf",
    "any any... -> int": "biggest max min mul",
    "any any... -> object": "mustWithout without",
    "any int float... -> float": "round",
    "any string -> string": "htmlDateInZone",
    "any... -> any": "coalesce concat dig",
    "any... -> bool": "all any",
    "any... -> float": "addf",
    "any... -> int": "add",
    "any... -> object": "dict list tuple",
    "any... -> string": "cat quote squote",
    "int -> object": "until",
    "int -> string": "randAlpha randAlphaNum randAscii randBytes randNumeric",
    "int any -> object": "chunk mustChunk",
    "int int -> int": "randInt",
    "int int int -> object": "untilStep",
    "int int string -> string": "abbrevboth substr",
    "int string -> string": "abbrev indent nindent repeat trunc wrap",
    "int string string -> string": "wrapWith",
    "int string string string string -> string": "derivePassword",
    "int... -> string": "seq",
    "object -> object": "values",
    "object -> string": "unixEpoch urlJoin",
    "object object... -> any": "merge mergeOverwrite mustMerge mustMergeOverwrite",
    "object string -> any": "get",
    "object string -> bool": "hasKey",
    "object string -> object": "unset",
    "object string any -> object": "set",
    "object string... -> object": "omit pick",
    "object... -> object": "keys",
    "string -> any": "fromJson mustFromJson",
    "string -> bool": "isAbs osIsAbs",
    "string -> int": "atoi",
    "string -> object": "semver urlParse",
    "string -> string": """adler32sum b32dec b32enc b64dec b64enc base bcrypt camelcase clean dir
        env expandenv ext fail genPrivateKey getHostByName initials kebabcase lower nospace osBase
        osClean osDir osExt regexQuoteMeta sha1sum sha256sum sha512sum shuffle snakecase swapcase
        title trim untitle upper""",
    "string any -> bool": "kindIs typeIs typeIsLike",
    "string any -> string": "date join",
    "string any string -> string": "dateInZone date_in_zone",
    "string int -> object": "genCA",
    "string int string -> object": "genCAWithKey splitn",
    "string object -> object": "dateModify date_modify mustDateModify must_date_modify",
    "string object object int -> object": "genSelfSignedCert",
    "string object object int object -> object": "genSignedCert",
    "string object object int object string -> object": "genSignedCertWithKey",
    "string object object int string -> object": "genSelfSignedCertWithKey",
    "string object... -> object": "pluck",
    "string string -> bool": "contains hasPrefix hasSuffix mustRegexMatch regexMatch semverCompare",
    "string string -> object": "buildCustomCert mustToDate split splitList toDate",
    "string string -> string": """decryptAES encryptAES htpasswd mustRegexFind regexFind trimAll
        trimPrefix trimSuffix trimall""",
    "string string int -> object": "mustRegexFindAll mustRegexSplit regexFindAll regexSplit",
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
    "executeTemplate": (1, 2),
    "loop": (1, 2),
    "nomadService": (1, 3),
    "timestamp": (0, 1),
}
