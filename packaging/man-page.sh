#!/bin/sh
# man-page.sh CLI PAGE: fills in pleat.1.in from what the CLI's --help says, so that the two agree.
set -eu
cli=$1
page=$2

overview=$("$cli" --help)
help=$(for command in $(echo "$overview" | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p'); do
    "$cli" "$command" --help || exit
done)

printf '%s\n' "$help" | awk -v version="$("$cli" --version)" \
    -v models="$(echo "$overview" | sed -n 's/^Built-in models: //p' | sed 's/ /, /g')" '
function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return text ~ /^[.\047]/ ? "\\&" text : text
}
function print_flag(flag, about,    words) {
    split(flag, words, " ")
    print ".TP\n\\fB" roff(words[1]) "\\fR" (2 in words ? " \\fI" roff(words[2]) "\\fR" : "")
    print roff(about)
}
function print_flags(c, shared,    f) {
    for (f = 1; f <= flag_count[c]; f++)
        if ((takers[flags[c, f]] == count) == shared)
            print_flag(flags[c, f], abouts[c, f])
}
function print_commands(    c) {
    print ".SH COMMANDS"
    for (c = 1; c <= count; c++) {
        print ".SS " roff(usage[c]) prose[c]
        print_flags(c, 0)
        # .EE turns hyphenation back on.
        print ".PP\nExample:\n.IP\n.EX\n" roff(example[c]) "\n.EE\n.nh"
    }
    print ".SH OPTIONS OF EVERY COMMAND"
    print_flags(1, 1)
}

NR > FNR && /^@COMMANDS@/ { print_commands(); next }
NR > FNR { sub(/@VERSION@/, version); sub(/@MODELS@/, models); print; next }

/^Usage: / { usage[++count] = substr($0, 8); part = "prose"; next }
/^(Options|Example):$/ { part = $0; next }
/^$/ { next }
part == "prose" { prose[count] = prose[count] "\n" roff($0) }
part == "Example:" { example[count] = substr($0, 3) }
# A flag has its value after one blank. What it does starts in column 25, or else on the next line.
part == "Options:" && /^  --/ {
    flag = $0 ~ /^  [^ ]+ [^ ]/ ? $1 " " $2 : $1
    flags[count, ++flag_count[count]] = flag
    takers[flag]++
}
part == "Options:" { abouts[count, flag_count[count]] = substr($0, 25) }
' - "$(dirname "$0")/pleat.1.in" >"$page.tmp"
mv "$page.tmp" "$page"
