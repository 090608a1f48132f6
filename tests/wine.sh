#!/usr/bin/env bash
# Installs this checkout into Windows' Python under Wine, and runs that with the arguments given.
#
# For Debian 12 or later on x86-64, with bubblewrap and micromamba. The rest is fetched into .windows/.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/.windows

for program in apt-get bwrap git micromamba; do
    command -v $program >/dev/null || { echo "this needs $program: install it, and try again" >&2; exit 1; }
done

export WINEPREFIX=$work/prefix WINEDEBUG=-all XDG_RUNTIME_DIR=$work
# torch would ask where the cores are, which Wine cannot say.
export KMP_AFFINITY=disabled
# The wheels come without bytecode, and compiling them in every process takes minutes.
unset PYTHONDONTWRITEBYTECODE
# NumPy needs the C runtime that comes with Python, since Wine's has no complex numbers.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
export WINEPATH="Z:$work/python;Z:$work/python/Scripts;Z:$work/python/Library/bin"
in_debian() { bwrap --dev-bind / / --ro-bind "$work/debian/usr" /usr "$@"; }
# Through pipes, since Python under Wine cannot use every kind of file as its output.
python() { true | in_debian /usr/lib/wine/wine64 "$work/python/python.exe" "$@" 2>&1 | cat; }

# Debian 13's Wine 10, unpacked beside the system's own packages.
fetch_wine() {
    mkdir -p "$work"/apt/{lists,archives}/partial "$work/debian"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main" \
        >"$work/apt/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/apt/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State=$work/apt" -o Dir::State::status=/dev/null -o "Dir::Cache=$work/apt"
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends wine64 dash
    for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$work/debian"; done
    # Installing the packages would add zlib to Wine's own libraries, which it knows by this mark.
    local zlib=$work/debian/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll
    cp "$work/debian/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
    printf 'Wine builtin DLL\0' | dd of="$zlib" bs=1 seek=64 conv=notrunc status=none
    rm -r "$work/apt"
}

fetch_python() {
    rm -rf "$work/python"
    micromamba create --quiet --yes --platform win-64 --override-channels --channel conda-forge \
        --prefix "$work/python" python=3.12
    # micromamba puts pip where Linux would look, in a folder that Windows cannot tell from Lib.
    rm -rf "$work/python/lib"
    python -m ensurepip >/dev/null
    echo ../../../wheels >"$work/python/Lib/site-packages/wheels.pth"
}

# pip reads markers as this system would, whatever --platform says.
fetch_wheels() {
    rm -rf "$work/wheels"
    {
        sed -e '/sys_platform != "win32"/d' -e 's/; sys_platform == "win32"//' requirements.txt
        grep -E '^(colorama|iniconfig|pluggy|pytest|pytest-timeout)==' requirements-dev.txt
    } | .venv/bin/pip install --quiet --no-compile --no-deps --only-binary :all: \
        --platform win_amd64 --python-version 3.12 --target "$work/wheels" -r /dev/stdin
}

# From a copy in which links are plain files, as git leaves them on Windows.
install_qloop() {
    rm -rf "$work/source"
    mkdir "$work/source"
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$work/source"
    find "$work/source" -type l -exec sh -c 'to=$(readlink "$1") && rm "$1" && printf %s "$to" >"$1"' _ {} \;
    (cd "$work/source" && python -m pip install --quiet --no-index --no-deps --no-build-isolation \
        --force-reinstall --no-compile --no-warn-script-location .)
}

# Runs a step unless it has run with the same files.
once() {
    local stamp=$work/$1.done inputs
    inputs=$(cat /dev/null "${@:2}" | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$inputs" ]; then
        "$1"
        echo "$inputs" >"$stamp"
    fi
}

mkdir -p "$work"
once fetch_wine
mkdir -p "$WINEPREFIX"
# While Wine's server runs, its background programs do not hold the pipes of `python` open.
in_debian /usr/lib/wine/wineserver64 --persistent 2>"$work/wineserver.log"
trap 'in_debian /usr/lib/wine/wineserver64 --kill' EXIT
in_debian /usr/lib/wine/wine64 wineboot >"$work/wineboot.log" 2>&1 || { cat "$work/wineboot.log" >&2; exit 1; }
once fetch_python
once fetch_wheels requirements.txt requirements-dev.txt
install_qloop
# -P, so that `qloop` is the installed copy.
python -P "$@"
