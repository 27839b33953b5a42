# shellcheck shell=bash
# How the other scripts configure and build. They source this file.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# With these, ccache serves one checkout's objects to another.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime

# The CUDA toolkit does not put itself on the PATH.
PATH=$PATH:/usr/local/cuda/bin
has_nvcc() { command -v nvcc >/dev/null; }

# configure FOLDER NAME=VALUE...: runs CMake unless FOLDER is already set up with these options.
configure() {
  local folder=$1 option ready=true first=()
  shift
  for option in "$@"; do
    grep -qsx "${option%%=*}:[A-Z]*=${option#*=}" "$folder/CMakeCache.txt" || ready=false
  done
  [[ -f $folder/build.ninja || -f $folder/Makefile ]] && $ready && return
  [[ -f $folder/CMakeCache.txt ]] || first=(-G Ninja)
  cmake -S "$root" -B "$folder" --log-level=WARNING "${first[@]}" "${@/#/-D}" >&2
}

# The build that tests and lint share: everything, under sanitizers, with warnings as errors.
test_build=$root/build-test
configure_tests() {
  local engine=OFF
  has_nvcc && engine=ON
  # One architecture compiles nearly every line of the kernels, in a fifth of the time.
  CUDAARCHS=${CUDAARCHS:-90-real} configure "$test_build" CMAKE_BUILD_TYPE=Sanitize SPECCAST_TESTS=ON SPECCAST_WERROR=ON \
    SPECCAST_ENGINE=$engine
}
