#!/bin/sh
# replace_compiler.sh NEW OLD ARGUMENT...  runs NEW in place of OLD. CMake has no other way to change one target's compiler.
compiler=$1
shift 2
exec "$compiler" "$@"
