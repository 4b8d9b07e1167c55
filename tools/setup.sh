# shellcheck shell=bash
# Installing, configuring and building, for the other scripts to source. All that it prints goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() { echo "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

# install_packages PACKAGE... installs the missing ones. PACKAGE:PROGRAM counts as present when PROGRAM is on the PATH.
install_packages() {
  # Elsewhere the names differ, and CMake says what it cannot find.
  command -v apt-get >/dev/null || return 0
  [[ -z ${ENGINE_NO_APT:-} ]] || return 0 # the conda environment sets it

  local entry missing=() as_root=()
  for entry in "$@"; do
    if [[ $entry == *:* ]]; then
      command -v "${entry#*:}" >/dev/null || missing+=("${entry%:*}")
    elif [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$entry" 2>/dev/null) != installed* ]]; then
      missing+=("$entry")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo here. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # One dead repository fails the update, and need not stop the install.
  "${as_root[@]}" apt-get update -qq >&2 || say "warning: apt-get update failed; using the package lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
    </dev/null >&2 || die "could not install: ${missing[*]}"
}

install_build_packages() {
  install_packages g++:g++ cmake:cmake ninja-build:ninja \
    libfmt-dev nlohmann-json3-dev libcli11-dev doctest-dev libboost-context-dev \
    zlib1g-dev libstb-dev libarchive-dev libcurl4-openssl-dev:curl-config libssl-dev libopenmpi-dev openmpi-bin
}

# Clang and libFuzzer, unless ENGINE_CLANG names another Clang that has it.
install_fuzzing_packages() {
  [[ -n ${ENGINE_CLANG:-} ]] || install_packages clang-19:clang++-19 libclang-rt-19-dev
}

has_cuda_toolkit() {
  command -v nvcc >/dev/null || [[ -x ${CUDAToolkit_ROOT:-/usr/local/cuda}/bin/nvcc ]]
}

# CuTe's headers, cuobjdump and nvdisasm, from NVIDIA's own wheels. Only tests use them.
install_nvidia_test_tools() {
  local wheels=(nvidia-cutlass==4.2.0.0 nvidia-cuda-cuobjdump==13.2.86 nvidia-cuda-nvdisasm==13.2.86)
  local folder=$root/.cache/nvidia
  [[ $(cat "$folder/installed" 2>/dev/null) != "${wheels[*]}" ]] || return 0

  python3 -m pip --version &>/dev/null || install_packages python3-pip
  say "Installing with pip into $folder: ${wheels[*]}"
  rm -rf "$folder"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --only-binary :all: --target "$folder" "${wheels[@]}" >&2 || return 1
  echo "${wheels[*]}" >"$folder/installed"
}

# The cross compiler, qemu, and Debian's AArch64 libraries, which are only unpacked.
install_aarch64_tools() {
  install_packages g++-aarch64-linux-gnu qemu-user-static mmdebstrap
  local folder=$root/.cache/aarch64 link
  [[ ! -f $folder/installed ]] || return 0

  rm -rf "$folder"
  mkdir -p "$folder"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include=libfmt-dev,nlohmann-json3-dev,libcli11-dev \
    --include=doctest-dev,libboost-context-dev,zlib1g-dev,libstb-dev,libarchive-dev,libcurl4-openssl-dev,libssl-dev,libgomp1 \
    bookworm "$folder" >&2
  # An absolute link would lead out of the folder.
  find "$folder" -type l -lname '/*' | while read -r link; do ln -sfnr "$folder$(readlink "$link")" "$link"; done
  touch "$folder/installed"
}

# conda_tool NAME PACKAGE... makes the environment .cache/NAME, if it is missing, and prints its path.
conda_tool() {
  local folder=$root/.cache/$1
  if [[ ! -d $folder/conda-meta ]]; then
    command -v micromamba >/dev/null || die "this needs micromamba on the PATH, to install: ${*:2}"
    say "Installing with micromamba into $folder: ${*:2}"
    micromamba create -y -q -p "$folder" -c conda-forge "${@:2}" >&2 || die "could not install: ${*:2}"
  fi
  echo "$folder"
}

# The functions below take the name of a preset in CMakePresets.json.

build_folder() {
  if [[ $1 == default ]]; then echo "$root/build"; else echo "$root/build-$1"; fi
}

is_configured() { [[ -f $(build_folder "$1")/build.ninja || -f $(build_folder "$1")/Makefile ]]; }

# A folder that is already configured keeps its generator and its options.
configure() {
  if is_configured "$1"; then
    cmake -S "$root" -B "$(build_folder "$1")" >&2
  else
    rm -f "$(build_folder "$1")/CMakeCache.txt" # left by an attempt that failed
    cmake -S "$root" --preset "$1" >&2
  fi
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  is_configured "$preset" || configure "$preset"
  cmake --build "$(build_folder "$preset")" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}" >&2
}
