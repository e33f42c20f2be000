#!/usr/bin/env bash
# Checks what docs.sh does not run of the manual: its links, the commands that its sentences mention,
# and its blocks of code in other languages than sh.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"

pages=("$source_folder"/{README,CHANGELOG}.md "$source_folder"/docs/*.md)
faults=0
fault() {
    echo "${page##*/}: $*" >&2
    faults=$((faults + 1))
}

prose_of() {
    awk '/^ *```/ { inside = !inside; next } !inside' "$1"
}

code_spans_of() {
    prose_of "$1" | tr '\n' ' ' | grep -o '`[^`]*`' | tr -d '`'
}

# By the page's name, as GitHub makes them from its headings.
declare -A anchors
for page in "${pages[@]}"; do
    anchors[${page##*/}]=" $(prose_of "$page" | sed -n 's/^#\+ //p' | tr 'A-Z \n' 'a-z\055 ' | tr -cd 'a-z0-9_ -')"
done

check_links() {
    local link file
    while IFS= read -r link; do
        [[ $link != http*://* ]] || continue
        file=${link%%#*}
        file=${page%/*}/${file:-${page##*/}}
        if [ ! -e "$file" ]; then
            fault "there is no file for the link $link"
        elif [[ $link == *#* && ${anchors[${file##*/}]:-} != *" ${link#*#} "* ]]; then
            fault "there is no heading for the link $link"
        fi
    done < <(prose_of "$page" | grep -o '\]([^)]*)' | sed 's/^..//; s/.$//')
    [[ $page != */docs/* ]] || grep -qF "](docs/${page##*/})" "$source_folder/README.md" ||
        fault "the README does not list this page"
}

declare -A flags
for command in $(commands_of "$build/pleat"); do
    flags[$command]=" --help $(flags_of "$build/pleat" "$command" | xargs) "
done
targets=" $(sed -n 's/^\([a-z-]*\):.*/\1/p' "$source_folder/Makefile" | xargs) "

# Those in sentences have placeholders, so they cannot run; but their commands and flags must exist.
check_mentioned_commands() {
    local line command word words
    while IFS= read -r line; do
        if [[ $line =~ ^(sudo\ )?make\ ([a-z][a-z-]*) ]]; then
            [[ $targets == *" ${BASH_REMATCH[2]} "* ]] || fault "the Makefile has no such target: $line"
        elif [[ $line =~ ^((mpirun|srun)\ .*\ )?pleat\ ([a-z]+)(.*) ]]; then
            command=${BASH_REMATCH[3]}
            read -ra words <<<"${BASH_REMATCH[4]}"
            [ -n "${flags[$command]:-}" ] || fault "there is no such command: $line"
            for word in "${words[@]}"; do
                [[ $word != --* || ${flags[$command]:-} == *" ${word%%=*} "* ]] ||
                    fault "$command takes no $word: $line"
            done
        fi
    done < <({ commands_in "$page"; code_spans_of "$page"; } | grep -E '(make|pleat) ')
}

# Prints how a page's blocks in a language are tested, or nothing if they are not.
test_of() {
    case $1:${page##*/} in
    python:python.md) echo "are run by tests/python/test_manual.py" ;;
    python:pytorch.md | python:formats.md) echo "are run by tests/python/torch/test_documented.py" ;;
    python:onnx.md) echo "are repeated in tests/peers/test_onnx.py" ;;
    python:training.md | python:images.md) echo "are not run, as they call only other packages" ;;
    cmake:library.md) echo "are repeated in tests/consumer, for install.sh and subproject.sh" ;;
    c:adding-an-op.md) echo "are not compiled, as they are excerpts of the sources that it links to" ;;
    c:*) echo "are compiled here" ;;
    esac
}

# Each in a scope of its own. On the page about filtering, w is a width and not the filters.
c_blocks_of() {
    awk '/^```c$/ { inside = 1; print (FILENAME ~ /filter.md$/ ? "{ int64_t w = h;" : "{"); next }
         /^```/ && inside { inside = 0; print "}" }
         inside { printf "#line %d \"%s\"\n%s\n", NR, FILENAME, $0 }' "$1"
}

check_blocks() {
    local language how
    while IFS= read -r language; do
        how=$(test_of "$language")
        if [ -z "$how" ]; then
            fault "no test has its $language blocks"
            continue
        fi
        echo "${page##*/}: the $language blocks $how"
        [ "$how" != "are compiled here" ] || c_blocks_of "$page" >>blocks.c
    done < <(sed -n 's/^ *```\(..*\)/\1/p' "$page" | grep -vxE 'sh|text|json' | sort -u)
}

# What the blocks take as given.
cat >blocks.c <<'GIVEN'
#include <pleat/pleat.h>
#include <stdio.h>
pleat_error error;
pleat_context *context;
pleat_conv_plan *plan;
pleat_model *model;
pleat_predictor *predictor;
int64_t count, n, h;
float *pixels, *w, *y, *result;
void *workspace;
struct { uint8_t *data; int rows, cols; size_t step; } mat;
void blocks(void) {
GIVEN
for page in "${pages[@]}"; do
    check_links
    # The changelog also names what earlier releases had.
    [[ $page == */CHANGELOG.md ]] || { check_mentioned_commands; check_blocks; }
done
echo "}" >>blocks.c
quietly "$CC" -std=c99 -pedantic -Wall -Wno-unused -Werror -fsyntax-only -I"$source_folder/include" blocks.c
((faults == 0)) || fail "the manual has $faults faults"
