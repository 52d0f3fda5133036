#!/usr/bin/env bash
# Installs what is missing of the named groups: Debian or Ubuntu packages by apt, Python packages into .venv.
# usage: tools/setup.sh GROUP...
# Without root or sudo it installs only into .venv, CMake included, and CMake fetches the C++ libraries.
set -euo pipefail
cd "$(dirname "$0")/.."

system=() python=()
for group in "$@"; do
  case $group in
    demo)
      system+=(g++ make cmake ninja-build libprotozero-dev libcli11-dev nlohmann-json3-dev libfmt-dev libxxhash-dev libzip-dev
        opencl-c-headers)
      python+=('numpy>=1.26' 'onnx>=1.17' 'onnxruntime>=1.20') ;;
    test)
      system+=(libgtest-dev libgmock-dev pkg-config)
      python+=('pytest>=8' pytest-xdist pillow) ;;
    python)
      system+=(python3-dev git ccache)
      python+=(nanobind scons av matplotlib pillow pycapnp zstandard tqdm ray 'msgq-ipc; python_version >= "3.11"') ;;
    bench)
      # tinygrad builds its CPU kernels with clang, or with LLVM 16 to 21.
      llvm=$(apt-cache pkgnames libllvm 2>/dev/null | grep -Ex 'libllvm(1[6-9]|2[01])' | sort | tail -n 1 || true)
      system+=(time clang ${llvm:+"$llvm"})
      python+=(openvino tinygrad matplotlib) ;;
    lint)
      system+=(clang clang-format clang-tidy)
      python+=('ruff==0.17.*' 'mypy==2.5.*') ;;
    opencl) system+=(ocl-icd-libopencl1 pocl-opencl-icd oclgrind) ;;
    adreno)
      system+=(debian-archive-keyring util-linux)
      python+=('tinygrad==0.14.*' tinymesa) ;;
    cuda) python+=(nvidia-cuda-nvrtc-cu11 nvidia-cuda-nvrtc-cu12) ;; # the releases of JetPack 5 and 6
    amd)
      system+=(clang-19 lld-19 llvm-19)
      python+=(zstandard) ;;
    fuzz) system+=(clang libclang-rt-dev) ;;
    cross) system+=(clang qemu-user g++-aarch64-linux-gnu) ;;
    bundle)
      system+=(mmdebstrap debian-archive-keyring zlib1g-dev)
      python+=(nanobind) ;;
    debian) system+=(debootstrap debian-archive-keyring git) ;;
    *) echo "$0: no group '$group'; there are demo, test, python, bench, lint, fuzz, cross, bundle, debian, cuda, amd, adreno and opencl" >&2; exit 2 ;;
  esac
done

say() { echo "setup: $*" >&2; }

apt_install() {
  local root=()
  command -v apt-get >/dev/null || return 1
  if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || return 1
    # Ask for a password only where someone can answer.
    sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; } || return 1
    root=(sudo)
  fi
  "${root[@]}" apt-get update -qq || say "apt-get update failed; trying the package lists at hand"
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

missing=()
for package in "${system[@]}"; do
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
python3 -c 'import ensurepip' 2>/dev/null || [ -x .venv/bin/pip ] || missing+=(python3 python3-venv)
if [ ${#missing[@]} -gt 0 ]; then
  say "installing ${missing[*]}"
  apt_install "${missing[@]}" || say "going on without them; as root: apt-get install ${missing[*]}"
fi
for program in "${CXX:-c++}" python3; do
  command -v "$program" >/dev/null || { say "$program is needed and is not installed"; exit 1; }
done

if [ ! -x .venv/bin/pip ]; then
  # Debian ships venv's copy of pip in a package of its own; the system's pip can stand in for it.
  python3 -m venv .venv >/dev/null 2>&1 ||
    { python3 -m venv --without-pip .venv && python3 -m pip --python .venv/bin/python install -q pip; } ||
    { say "cannot make a Python environment: python3-venv is needed"; exit 1; }
fi
command -v cmake >/dev/null || python+=('cmake>=3.22')
command -v ninja >/dev/null || python+=(ninja)
if [ ${#python[@]} -gt 0 ]; then
  .venv/bin/python -m pip install -q --disable-pip-version-check "${python[@]}"
fi
