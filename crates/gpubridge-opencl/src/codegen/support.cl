// What generated code can call. A section is copied into a program that has a word of its heading.

//# Status
typedef struct {
    uint check, lines, capacity;
    ulong values[8];
} Status;

//# CHECK( claim(
// The first thread to fault claims the record.
static bool claim(global Status *status, uint check) {
    return atomic_cmpxchg(&status->check, 0u, check) == 0u;
}

//# CHECK(
static bool overrun(global Status *status, uint check, ulong index) {
    if (claim(status, check)) status->values[0] = index;
    return true;
}
#define CHECK(index, len, check) (index < len || !(failed = overrun(status, check, index)))

//# log_line(
// Room for a line in the log that follows the status, or null if the log is full.
static global ulong *log_line(global Status *status, uint words) {
    const uint line = atomic_inc(&status->lines);
    return line < status->capacity ? (global ulong *)(status + 1) + line * words : 0;
}

//# LAUNCH_SIZE
#define LAUNCH_SIZE (ulong3)(launch.size[0], launch.size[1], launch.size[2])

//# add_in_halves(
// Without 64-bit atomics, each half is added by itself. Whoever makes the lower wrap adds the carry.
#define add_in_halves(space, to, term) do { \
    volatile space uint *halves = (volatile space uint *)(to); \
    const uint low = (uint)(term), carry = atomic_add(halves, low) + low < low; \
    atomic_add(halves + 1, (uint)((term) >> 32) + carry); \
} while (0)

//# long_to_float(
// Oclgrind rounds a signed long twice on its way to a float, and an unsigned one once.
#ifdef OCLGRIND
#define long_to_float(a) ((a) < 0 ? -(float)-(ulong)(a) : (float)(ulong)(a))
#else
#define long_to_float(a) (float)(a)
#endif

//# BARRIER(
// PoCL 3.1 takes a branch right after a barrier to go one way for the whole group, so something has
// to stand between them. It also miscompiles loops with barriers whose trips end in a branch.
#ifdef POCL
#define BARRIER(fence) do { barrier(fence); volatile uchar apart = 0; } while (0)
#define END_OF_TRIP BARRIER(CLK_LOCAL_MEM_FENCE)
#else
#define BARRIER(fence) barrier(fence)
#define END_OF_TRIP
#endif

//# VARYING(
// PoCL takes what a whole group loads from one place to be one value. If a race makes it differ, a
// check can see one thread's value and the access another's. No launch has a size of 0, so this adds
// nothing to the index, but PoCL cannot tell.
#ifdef POCL
#define VARYING(index) (index + (launch.size[0] ? 0 : get_local_id(0)))
#else
#define VARYING(index) (index)
#endif

//# ballot(
static uint ballot(local const Lane *warp, uint present) {
    uint bits = 0u;
    for (uint lane = 0u; lane < present; lane++) bits |= (uint)warp[lane] << lane;
    return bits;
}
