#!/usr/bin/env bash
# check_machine_code.sh ARCHITECTURE [BUILT_ARCHITECTURES CUOBJDUMP LIBRARY]
# Reads what nvcc made of our kernels, which needs no GPU. No kernel may use local memory: that is where registers
# spill, and where an array with a run-time index ends up. The tensor-core kernels that an architecture can run
# must use its tensor cores, and the 16-bit ones ldmatrix too.
set -euo pipefail

architecture=$1 built=${2:-} cuobjdump=${3:-} library=${4:-}

skip() {
  echo "skipped: $1"
  exit 77
}
[[ -n $library ]] || skip "this build has no CUDA"
[[ -x $cuobjdump ]] || skip "it needs cuobjdump and nvdisasm, which tools/test installs"
[[ ,$built, =~ ,($architecture(-real)?|all), ]] || skip "this build is not for sm_$architecture"
PATH=$(dirname "$cuobjdump"):$PATH # cuobjdump runs nvdisasm

status=0

# Each kernel is a "Function NAME:" line, and then one such as "REG:40 STACK:0 SHARED:0 LOCAL:0 ...".
"$cuobjdump" --dump-resource-usage --gpu-architecture "sm_$architecture" "$library" | c++filt | awk '
  /^ *Function / { name = $0; sub(/^ *Function /, "", name) }
  / STACK:/ && name !~ /::probe\(/ {
    kernels++
    if ($0 !~ / STACK:0 / || $0 !~ / LOCAL:0 /) { print "uses local memory: " name $0; failed = 1 }
  }
  END { print kernels + 0 " kernels checked for spills"; exit failed || !kernels }' || status=1

# In a mangled name, PrecisionE2 is fp16.
"$cuobjdump" --dump-sass --gpu-architecture "sm_$architecture" "$library" | awk -v sm="$architecture" '
  /Function : / {
    name = $3
    if (name ~ /tensor_core_product/ && sm >= 80) wanted[name] = "HMMA.*TF32"
    else if (name ~ /tensor_core_16.*PrecisionE2/) wanted[name] = sm >= 80 ? "HMMA.16816.F32 " : "HMMA.1688.F32 "
    else if (name ~ /tensor_core_16/ && sm >= 80) wanted[name] = "HMMA.16816.F32.BF16"
  }
  /HMMA/ && name in wanted && $0 ~ wanted[name] { multiplies[name] = 1 }
  /LDSM/ { loads_matrices[name] = 1 }
  END {
    for (name in wanted) {
      kernels++
      if (!multiplies[name]) { print "has no " wanted[name] ": " name; failed = 1 }
      if (name ~ /tensor_core_16/ && !loads_matrices[name]) { print "has no ldmatrix: " name; failed = 1 }
    }
    print kernels + 0 " kernels checked for tensor-core instructions"
    exit failed || !kernels
  }' | c++filt || status=1
exit $status
