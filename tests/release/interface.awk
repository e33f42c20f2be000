# From the preprocessed public headers to a C program that prints a line for each thing that they
# promise: a function's type, a field's type and offset, an enum's value.

# "const char *name[3]" becomes "const char *[3]", and "int (*f)(void *user)" "int (*)(void *)".
function without_names(text,    done) {
    text = text ";"
    while (match(text, /[ *][a-z_][a-z_0-9]*[[,);]/)) {
        done = done substr(text, 1, RSTART)
        text = substr(text, RSTART + RLENGTH - 1)
    }
    done = done text
    gsub(/ [,]/, ",", done)
    gsub(/ [)]/, ")", done)
    sub(/ ?;$/, "", done)
    return done
}

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

function say(format, values) {
    printf "    printf(\"%s\\n\"%s);\n", format, values ? ", " values : ""
}

function field(type, declaration,    name) {
    match(declaration, /[a-z_][a-z_0-9]*([[)]|$)/)
    name = substr(declaration, RSTART, RLENGTH)
    sub(/[[)]$/, "", name)
    say("field " type "." name " at %zu: " without_names(declaration), "offsetof(" type ", " name ")")
}

# A member such as "int64_t n, *c" declares several fields.
function member(type, text,    count, parts, base, i) {
    count = text ~ /[(]/ ? 1 : split(text, parts, ",")
    if (count == 1)
        return field(type, text)
    field(type, parts[1])
    base = parts[1]
    sub(/[*]*[a-z_][a-z_0-9]*([[].*)?$/, "", base)
    for (i = 2; i <= count; i++)
        field(type, base trim(parts[i]))
}

function definition(kind, type, body,    count, parts, i) {
    count = split(body, parts, kind == "enum" ? "," : ";")
    for (i = 1; i <= count; i++) {
        parts[i] = trim(parts[i])
        if (kind == "enum")
            say("value " type " " parts[i])
        else if (parts[i] != "")
            member(type, parts[i])
    }
    # Users make these themselves, or they lie inside other structs, so they cannot grow.
    if (type ~ /^pleat_(error|tensor|traffic|bound)$/)
        say("size " type " %zu", "sizeof(" type ")")
}

/^# [0-9]+ "/ { ours = /include\/pleat\/[a-z]*\.h"/ }
/^#define PLEAT_[A-Z_]*MAX/ { limits[++limit_count] = $2 }
ours && !/^#/ { text = text " " $0 }

END {
    print "#include <pleat/pleat.h>\n#include <stdio.h>\nint main(void)\n{"
    for (i = 1; i <= limit_count; i++)
        say("limit " limits[i] " %d", limits[i])
    gsub(/extern __attribute__[(][(]visibility[(]"default"[)][)][)]/, "@", text)
    gsub(/ +/, " ", text)
    gsub(/[(] /, "(", text)
    for (rest = text; match(rest, /typedef (struct|enum) [a-z_]+ [{][^}]*/);) {
        found = substr(rest, RSTART, RLENGTH)
        rest = substr(rest, RSTART + RLENGTH)
        split(found, words, " ")
        definition(words[2], words[3], substr(found, index(found, "{") + 1))
    }
    for (rest = text; match(rest, /@[^;]*/);) {
        found = trim(substr(rest, RSTART + 1, RLENGTH - 1))
        rest = substr(rest, RSTART + RLENGTH)
        sub(/ __attribute__.*/, "", found)
        say("function " without_names(found))
    }
    print "}"
}
