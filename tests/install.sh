#!/usr/bin/env bash
# Installs from the tarball with clang and from a git clone with gcc, removes the sources, and uses what is left.
# To save time clang does not optimise, and the clone takes over the objects that gcc has made in BUILD. FULL=1 builds
# both afresh.
# usage: install.sh BUILD
# shellcheck disable=SC2317  # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

unset MAKEFLAGS MAKELEVEL BUILD CFLAGS PREFIX DESTDIR
export SINTER_DEVICES=cpu
# As compiled, so that the Makefile's own reading of the header is tested.
version=$("$build/sinter" --version | cut -d ' ' -f 2)
answer="cpu: 0.632456 2.529822"
quickly=(CFLAGS=-O0 SIMD_CFLAGS=-O0)
[[ ${FULL:-} == 1 ]] && quickly=()

is_small() {
    strip -o "$scratch/stripped.so" "$build/libggml-sinter.so" && wc -c "$scratch/stripped.so" &&
        (($(wc -c <"$scratch/stripped.so") < 3000000))
}

demo_builds_plugin() {
    [[ $(make -n demo BUILD="$scratch/demo") == *"-o $scratch/demo/libggml-sinter.so"* ]]
}

# xargs undoes pkg-config's quoting.
takes_an_odd_prefix() {
    local prefix="$scratch/C# & it's"
    PREFIX=$prefix BINDIR=$prefix/bin LIBDIR=$prefix/lib INCLUDEDIR=$prefix/include \
        packaging/install.sh install "$build" "$version" &&
        same "$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs sinter | xargs printf '<%s>')" \
            "<-I$prefix/include><-L$prefix/lib><-lsinter>"
}

# The clone is of a repository made here, so that changes not yet committed are tested too.
get_sources() {
    local git=(git -C "$scratch/origin" -c user.name=test -c user.email=test -c commit.gpgsign=false)
    mkdir "$scratch/origin" && git ls-files -z | xargs -0 cp --parents -t "$scratch/origin" &&
        "${git[@]}" init -q && "${git[@]}" add -A && "${git[@]}" commit -q --no-verify -m test &&
        git clone -q "$scratch/origin" "$scratch/clone" && make -s -C "$scratch/origin" dist &&
        tar -x -C "$scratch" -f "$scratch/origin/build/sinter-$version.tar.gz" &&
        mv "$scratch/sinter-$version" "$scratch/tarball" && diff -r -x .git "$scratch/tarball" "$scratch/clone"
}

# Staged and then moved into place, as a package is. Uninstalling is tried on a second copy.
install_from() {
    local make=(make -s -C "$scratch/$1" CC="$compiler" "${quickly[@]}" PREFIX="$prefix" "${@:2}")
    local stage="$scratch/stage & copy"
    "${make[@]}" install DESTDIR="$stage" && [[ ! -e $prefix ]] && cp -a "$stage$prefix" "$prefix" &&
        touch "$stage$prefix/lib/bystander" && "${make[@]}" uninstall DESTDIR="$stage" &&
        same "$(find "$stage" ! -type d)" "$stage$prefix/lib/bystander" &&
        ! "${make[@]}" install PREFIX=relative && rm -rf "$stage" "${scratch:?}/$1"
}

# exports FILE NM_OPTION NAMES
exports() {
    diff <(nm --defined-only "$2" "$prefix/lib/$1" | awk 'NF == 3 { print $3 }' | sort) <(sort <<<"$3")
}

exports_only_its_interface() {
    local declared
    declared=$(sed -n 's/^SINTER_API [^(]*\(sinter_[a-z0-9_]*\)(.*/\1/p' "$prefix/include/sinter.h")
    exports libsinter.so -D "$declared" && exports libsinter.a -g "$declared" &&
        exports libggml-sinter.so -D ggml_backend_init && exports libggml-sinter.a -g ggml_backend_sinter_reg
}

# build_with PACKAGE PROGRAM ARGUMENTS...
build_with() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "$1 = $version") &&
        "$compiler" -Wall -Wextra -Werror "${@:3}" "${flags[@]}" "-Wl,-rpath,$prefix/lib" -o "$scratch/$2"
}

links_by_pkg_config() {
    build_with sinter example examples/rms_norm_mul.c && same "$("$scratch/example")" "$answer" &&
        readelf -d "$scratch/example" | grep -F "[libsinter.so.${version%%.*}]"
}

links_by_cmake() {
    local project=$scratch/cmake-$compiler
    mkdir "$project" && cp examples/rms_norm_mul.c "$project" && cat >"$project/CMakeLists.txt" <<END &&
cmake_minimum_required(VERSION 3.19)
project(user C)
foreach(other 99 0...0.0.1 0...<$version)
    find_package(sinter \${other} QUIET)
    if(sinter_FOUND)
        message(FATAL_ERROR "version \${other} was asked for")
    endif()
endforeach()
find_package(sinter 0...$version REQUIRED)
find_package(sinter $version REQUIRED)
foreach(kind sinter static)
    add_executable(\${kind} rms_norm_mul.c)
    target_link_libraries(\${kind} sinter::\${kind})
endforeach()
END
        CC=$compiler cmake -S "$project" -B "$project" -DCMAKE_PREFIX_PATH="$prefix" && cmake --build "$project" &&
        same "$("$project/sinter")" "$answer" && same "$("$project/static")" "$answer" &&
        ! readelf -d "$project/static" | grep libsinter
}

registers_with_ggml() {
    build_with ggml-sinter registered tests/plugin/registered.c -isystem "$host/include" -L"$host/lib" \
        "-Wl,-rpath,$host/lib,--allow-shlib-undefined" -lggml -lggml-base && same "$("$scratch/registered")" "9 16"
}

runtime_writes_sense() {
    build_with sinter generate examples/generate.c examples/llama/*.c -lm &&
        same "$("$scratch/generate" -n 1 "$model" "The capital of France is")" "The capital of France is Paris"
}

# The command must find the plugin by itself.
plugin_writes_sense() {
    "$prefix/bin/sinter" run "$host/bin/llama-completion" -dev SINTER_CPU -ngl 99 -m "$model" \
        -c 256 -n 1 --temp 0 -no-cnv --no-warmup -fit off -p "The capital of France is" | grep "France is Paris"
}

# test_route SOURCE COMPILER MAKE_OPTIONS...
test_route() {
    local compiler prefix=$scratch/from-$1
    compiler=$(basename "$(command -v "$2" "$2-14" | head -n 1)")
    [[ -n $compiler ]] || { skip "$1" "there is no $2" && return; }
    check "$1: $2 builds, installs and uninstalls" install_from "$1" "${@:3}"
    check "$1: each library exports only its interface" exports_only_its_interface
    check "$1: the command runs" "$prefix/bin/sinter" doctor
    check "$1: the example links by pkg-config" links_by_pkg_config
    # The package file is the same for both.
    [[ $1 == tarball ]] || check "$1: the example links by CMake, shared and static" links_by_cmake
    [[ -n $model ]] || { skip "$1: in a ggml host" "$(tail -n 1 "$work/setup.log")" && return; }
    check "$1: a ggml program registers it" registers_with_ggml
    check "$1: the runtime writes sense" runtime_writes_sense
    check "$1: the plugin writes sense" plugin_writes_sense
}

check "the stripped plugin is under 3 MB" is_small
check "the demo leaves a plugin for sinter run" demo_builds_plugin
if ! git ls-files --error-unmatch Makefile &>/dev/null || ! hash pkg-config cmake 2>/dev/null; then
    skip "installing" "it needs a git checkout, pkg-config and cmake"
    finish
fi
check "pkg-config gives back an odd prefix" takes_an_odd_prefix
model=''
host=$(find_host) && model=$(find_model q4_k_m "$host")
check "the tarball holds what a clone does" get_sources
rm -rf "$scratch/origin"
test_route tarball clang
if [[ ${FULL:-} != 1 && $(readelf -p .comment "$build/base/base.o") == *GCC:* ]]; then
    # Objects older than the record of the flags would be compiled again.
    make -s -C "$scratch/clone" CC=gcc "${quickly[@]}" build/flags
    (cd "$build" && cp --parents ./*/*.o "$scratch/clone/build")
    test_route clone gcc
else
    # As on a machine without the OpenCL and Vulkan headers.
    test_route clone gcc BACK_ENDS=cuda
fi
finish
