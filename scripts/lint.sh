#!/bin/sh
# Usage: lint.sh BUILD_FOLDER checks all code, and lint.sh --fix formats it.
set -eu
cd "$(dirname "$0")/.."

tools=build/lint-tools
if [ ! -x $tools/bin/mypy ]; then
    echo "Installing ruff and mypy in $tools"
    python3 -m venv $tools
    $tools/bin/pip install -q --disable-pip-version-check ruff==0.14.0 mypy==1.18.2
fi
files() { git ls-files --cached --others --exclude-standard "$@"; }

if [ "$1" = --fix ]; then
    files '*.c' '*.h' '*.cu' '*.cuh' '*.cpp' | xargs clang-format -i
    $tools/bin/ruff check --quiet --select I --fix
    exec $tools/bin/ruff format --quiet
fi

files '*.c' '*.h' '*.cu' '*.cuh' '*.cpp' | xargs clang-format --dry-run --Werror
$tools/bin/ruff format --check --quiet
$tools/bin/ruff check --quiet
python3 scripts/layers.py
# The page's scripts share one scope, so they are also checked as one module.
page=app/report/page
complaints=$(
    exec 2>&1 >/dev/null
    esbuild --log-level=warning --outdir=build/page-check $page/*.js $page/*.css &&
        echo 'export {}' | cat $page/*.js - | esbuild --log-level=warning --format=esm || true
)
[ -z "$complaints" ] || { echo "$complaints" >&2 && exit 1; }
files '*.py' ':!tests' | xargs -r $tools/bin/mypy
# The build lists a kernel once for each instruction set, and clang-tidy checks every one.
python3 -c 'import json, sys; print(*{c["file"] for c in json.load(sys.stdin) if c["file"].endswith(".c")}, sep="\n")' \
    <"$1/compile_commands.json" | sort |
    xargs -d '\n' -n 4 -P "$(nproc)" clang-tidy -p "$1" --quiet
echo "lint passed"
