#!/usr/bin/env bash
# `make install` and `make uninstall`, which pass the folders in the environment. One list of files serves both.
# usage: install.sh install|uninstall BUILD VERSION
set -euo pipefail
action=$1 build=$2 version=$3
major=${version%%.*}

for folder in "${PREFIX:-/}" "${BINDIR:?}" "${LIBDIR:?}" "${INCLUDEDIR:?}"; do
    [[ $folder == /* ]] || { echo "make $action: '$folder' is not an absolute path" >&2 && exit 1; }
done

# put MODE FILE TARGET
put() {
    echo "$action ${DESTDIR:-}$3"
    if [[ $action == install ]]; then install -D -m "$1" "$2" "${DESTDIR:-}$3"; else rm -f "${DESTDIR:-}$3"; fi
}

# link NAME TARGET
link() {
    echo "$action ${DESTDIR:-}$2"
    if [[ $action == install ]]; then ln -sf "$1" "${DESTDIR:-}$2"; else rm -f "${DESTDIR:-}$2"; fi
}

# A folder as a .pc file spells it: from the prefix if it lies there, so that pkg-config can move it.
for_pkg_config() {
    local folder=$1
    [[ $folder != "$PREFIX"/* ]] || folder="\${prefix}${folder#"$PREFIX"}"
    # shellcheck disable=SC2001 # before 5.2, bash cannot repeat what it matched
    sed "s/[ #'\"\\]/\\\\&/g" <<<"$folder"
}

# template NAME FOLDER
template() {
    local text
    text=$(<"packaging/$1.in")
    text=${text//@VERSION@/$version}
    text=${text//@MAJOR@/$major}
    text=${text//@PREFIX@/"$(for_pkg_config "$PREFIX")"}
    text=${text//@LIBDIR@/"$(for_pkg_config "$LIBDIR")"}
    text=${text//@INCLUDEDIR@/"$(for_pkg_config "$INCLUDEDIR")"}
    text=${text//@INCLUDEDIR_FROM_LIBDIR@/"$(realpath -ms --relative-to="$LIBDIR" "$INCLUDEDIR")"}
    put 644 /dev/stdin "$2/$1" <<<"$text"
}

put 755 "$build/sinter" "$BINDIR/sinter"
put 644 include/sinter.h "$INCLUDEDIR/sinter.h"
put 644 include/ggml-sinter.h "$INCLUDEDIR/ggml-sinter.h"
put 755 "$build/libsinter.so" "$LIBDIR/libsinter.so.$version"
link "libsinter.so.$version" "$LIBDIR/libsinter.so.$major"
link "libsinter.so.$major" "$LIBDIR/libsinter.so"
put 644 "$build/libsinter.a" "$LIBDIR/libsinter.a"
put 755 "$build/libggml-sinter.so" "$LIBDIR/libggml-sinter.so"
put 644 "$build/libggml-sinter.a" "$LIBDIR/libggml-sinter.a"
template sinter.pc "$LIBDIR/pkgconfig"
template ggml-sinter.pc "$LIBDIR/pkgconfig"
template sinter-config.cmake "$LIBDIR/cmake/sinter"
template sinter-config-version.cmake "$LIBDIR/cmake/sinter"
for_python=$PREFIX/share/sinter/ggml_sinter
put 644 python/ggml_sinter/__init__.py "$for_python/__init__.py"
put 644 python/ggml_sinter/startup/sitecustomize.py "$for_python/startup/sitecustomize.py"
put 644 LICENSE "$PREFIX/share/doc/sinter/LICENSE"

if [[ $action == uninstall ]]; then
    rm -rf "${DESTDIR:-}$for_python"/{,startup/}__pycache__
    rmdir "${DESTDIR:-}$for_python"{/startup,} "${DESTDIR:-}$PREFIX/share/sinter" 2>/dev/null || true
    rmdir "${DESTDIR:-}$LIBDIR/cmake/sinter" "${DESTDIR:-}$PREFIX/share/doc/sinter" 2>/dev/null || true
fi
