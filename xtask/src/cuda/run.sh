#!/bin/sh
# Runs gpubridge's tests on each GPU of this machine, then its benchmarks if they are beside this
# script, and prints a table. It needs only the GPU's driver.
#
#   run.sh [--simulated] [ARGUMENTS FOR THE TESTS...]
#
# --simulated uses the simulated CUDA driver. --include-ignored adds the tests that take gigabytes.
# Logs go to the folder $GPUBRIDGE_LOGS, or else to a new temporary one.
set -u
here=$(cd "$(dirname "$0")" && pwd)
logs=${GPUBRIDGE_LOGS:-$(mktemp -d)}
mkdir -p "$logs" || exit 1

kinds='cuda\|opencl' quick=
if [ "${1:-}" = --simulated ]; then
    shift
    kinds=cuda quick=--quick
    export GPUBRIDGE_CUDA_DRIVER="$here/libgpubridge_cuda_sim.so"
    export GPUBRIDGE_CUDA_SIM="${GPUBRIDGE_CUDA_SIM:-}"
    echo "The driver is SIMULATED: nothing runs on a GPU, and times mean nothing."
fi

# A line for each GPU: its id, and its name. Each field of the JSON has a line of its own.
"$here/gpubridge" devices --json >"$logs/devices.json" || exit 1
gpus=$(awk -F'"' '
    $2 == "id" || $2 == "name" || $2 == "class" { field[$2] = $4 }
    /^  }/ && field["class"] == "gpu" { print field["id"], field["name"] }
' "$logs/devices.json" | grep "^\($kinds\):")
if [ -z "$gpus" ]; then
    "$here/gpubridge" devices >&2
    echo "error: there is no GPU, so nothing was tested; --simulated uses the simulated driver" >&2
    exit 1
fi

row() { printf '%-10s %-36.36s %7s %7s %8s  %s\n' "$@"; }
count() { sed -n "s/^test result:.* \([0-9][0-9]*\) $1;.*/\1/p" "$log" | grep . || echo -; }

table=$(row DEVICE NAME PASSED FAILED IGNORED RESULT) status=0
while read -r id name; do
    kind=${id%:*} result=ok
    log="$logs/$kind-${id#*:}.log"
    echo "Testing $id, $name"
    if ! GPUBRIDGE_TEST_DEVICE=$id GPUBRIDGE_REQUIRE=$kind "$here/$kind-tests" "$@" >"$log" 2>&1 </dev/null; then
        result=FAILED status=1
        tail -n 40 "$log"
    fi
    if [ "$kind" = cuda ] && [ -x "$here/bench" ] &&
        ! "$here/bench" --device "$id" --cuda-c "$here/reference.ptx" $quick </dev/null; then
        result="$result, benchmarks FAILED" status=1
    fi
    table="$table
$(row "$id" "$name" "$(count passed)" "$(count failed)" "$(count ignored)" "$result")"
done <<END
$gpus
END

printf '\n%s\n\nThe logs are in %s\n' "$table" "$logs"
exit $status
