// What generated code can call. A section is copied into a program that has a word of its heading.

//# Status
typedef struct {
    uint site, memory;
    ulong index;
    uint lines, capacity;
} Status;

//# CHECK(
// The first thread to fault claims the record. Sites are numbered from 1 in it.
static bool fault(global Status *status, uint site, uint memory, ulong index) {
    if (atomic_cmpxchg(&status->site, 0u, site + 1u) == 0u) {
        status->memory = memory;
        status->index = index;
    }
    return true;
}
#define CHECK(holds, site, memory, index) ((holds) || !(failed = fault(status, site, memory, index)))

//# log_line(
// Room for a line in the log that follows the status, or null if the log is full.
static global ulong *log_line(global Status *status, uint words) {
    const uint line = atomic_inc(&status->lines);
    return line < status->capacity ? (global ulong *)(status + 1) + line * words : 0;
}

//# exact_div( exact_sqrt(
// A double has over twice the digits of a float, so rounding twice gives what rounding once would.
#ifdef DIVIDE_AS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define exact_div(a, b) (float)((double)(a) / (double)(b))
#define exact_sqrt(a) (float)sqrt((double)(a))
#else
#define exact_div(a, b) ((a) / (b))
#define exact_sqrt(a) sqrt(a)
#endif

//# BARRIER
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

//# SEAM(
// PoCL 3.1 can miscompile a loop with barriers unless others part its own jumps from divergent ones.
#ifdef SEAMS
#define SEAM(space) barrier(CLK_##space##_MEM_FENCE)
#else
#define SEAM(space)
#endif

//# ballot(
static uint ballot(local const Lane *warp, uint present) {
    uint bits = 0u;
    for (uint lane = 0u; lane < present; lane++) bits |= (uint)warp[lane] << lane;
    return bits;
}
