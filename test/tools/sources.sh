# shellcheck shell=bash
# Shared by lint and format: sorts the arguments (files or directories; by default the whole tree)
# into arrays by language, and installs the tools for those that are present.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

list_files() {
    if [[ -e .git ]]; then
        git -c safe.directory="$PWD" ls-files --cached --others --exclude-standard -- "$@"
    else
        find "${@:-.}" -name node_modules -prune -o -path ./test/out -prune -o -type f -print |
            sed 's|^\./||'
    fi
}

for path; do
    [[ -e $path ]] || die "$path does not exist."
done

c=() shell=() perl=() js=() python=() yaml=()
while IFS= read -r file; do
    [[ -f $file ]] || continue
    case $file in
    *.c | *.h) c+=("$file") ;;
    *.pl | *.pm) perl+=("$file") ;;
    *.js | *.mjs | *.cjs) js+=("$file") ;;
    *.py) python+=("$file") ;;
    *.yml | *.yaml) yaml+=("$file") ;;
    *.sh) shell+=("$file") ;;
    *) if head -n1 "$file" | grep -qE '^#!.*\b(ba)?sh$'; then shell+=("$file"); fi ;;
    esac
done < <(list_files "$@")

# when PACKAGE FILE...: needs the package, named after its program, if there are files for it.
when() {
    (($# < 2)) || need "$1" have "$1"
}

when clang-format "${c[@]}"
when perltidy "${perl[@]}"
when black "${python[@]}"
((${#js[@]} == 0)) || npm_install test/tools
PATH=$PWD/test/tools/node_modules/.bin:$PATH

# each COMMAND... -- FILE...: runs the command over the files, on every core, and notes a failure.
failed=()
each() {
    local command=()
    while [[ $1 != -- ]]; do
        command+=("$1")
        shift
    done
    shift
    (($#)) || return 0
    echo "${command[0]}: $# files"
    printf '%s\0' "$@" | xargs -0 -n "${BATCH:-8}" -P "$(nproc)" "${command[@]}" ||
        failed+=("${command[0]}")
}

finish() {
    ((${#failed[@]} == 0)) || die "Failed: ${failed[*]}. Layout is mended by make format."
}
