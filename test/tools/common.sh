# shellcheck shell=bash
# Shared by the scripts here: strict mode, the checkout as working directory, and set-up.

set -euo pipefail
umask 022
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# The scripts run make themselves, with their own arguments.
unset MAKEFLAGS MAKELEVEL MFLAGS
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Servers run as nobody when we are root, and must be able to reach their files.
export TMPDIR=${TMPDIR:-/tmp}
if ((EUID == 0)) && ! setpriv --reuid=nobody test -x "$TMPDIR"; then
    TMPDIR=/tmp
fi

# Prints a directory that outlives this run and that no other user can write to.
cache_dir() {
    local base=$TMPDIR/dlq-cache-$EUID
    mkdir -p "$base"
    [[ -O $base && ! -L $base ]] || die "$base belongs to someone else: set TMPDIR."
    mkdir -p "$base/$1"
    echo "$base/$1"
}

# need PACKAGE TEST...: notes a Debian package for install_needed, unless the test passes.
needed=()
need() {
    "${@:2}" >/dev/null 2>&1 || needed+=("$1")
}

install_needed() {
    ((${#needed[@]})) || return 0
    have apt-get || die "Install these packages (Debian's names) and try again: ${needed[*]}"
    echo "Installing ${needed[*]}" >&2
    if ((EUID == 0)); then
        test/tools/apt-install "${needed[@]}" >&2
    else
        have sudo || die "As root, run: apt-get install ${needed[*]}"
        sudo test/tools/apt-install "${needed[@]}" >&2
    fi
    needed=()
    hash -r
}

# The major version of PG_CONFIG's server or, with none yet, the one that Debian ships.
pg_major() {
    if have "$PG_CONFIG"; then
        "$PG_CONFIG" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
    else
        echo DEFAULT
    fi
}

pg_has() {
    [[ -e $("$PG_CONFIG" "$1")/$2 ]]
}

need_build_tools() {
    export PG_CONFIG=${PG_CONFIG:-pg_config}
    [[ $PG_CONFIG == pg_config ]] || have "$PG_CONFIG" || die "PG_CONFIG=$PG_CONFIG does not exist."
    need gcc have cc
    need libc6-dev cc -E -include stdio.h -x c /dev/null
    need libcurl4-openssl-dev cc -E -include curl/curl.h -x c /dev/null
    need libkrb5-dev cc -E -include gssapi/gssapi.h -x c /dev/null
    need "postgresql-server-dev-$(pg_major)" pg_has --includedir-server postgres.h
}

# Debian's modules are for its own Python, which need not be the first on PATH.
need_psycopg() {
    export PYTHON=${PYTHON:-/usr/bin/python3}
    need python3-psycopg "$PYTHON" -c 'import psycopg'
}

# npm_install DIR: installs DIR's locked packages, unless that is already done.
npm_install() {
    [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] && return
    need npm have npm
    install_needed
    (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
}

# conda_env NAME SPEC...: prints the prefix of a cached conda-forge environment.
conda_env() {
    local prefix
    prefix=$(cache_dir conda)/$1
    if [[ ! -e $prefix/.complete ]]; then
        have micromamba || die "Install micromamba, which fetches ${*:2} from conda-forge."
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "${@:2}" >&2 ||
            die "micromamba could not install ${*:2}."
        touch "$prefix/.complete"
    fi
    echo "$prefix"
}
