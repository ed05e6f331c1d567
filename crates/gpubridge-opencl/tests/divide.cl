#pragma clang diagnostic ignored "-Weverything"
#pragma OPENCL FP_CONTRACT OFF

typedef struct {
    ulong first[3], size[3];
    ulong arg0;
    ulong offset1, len1;
    ulong offset2, len2;
} Launch;

typedef struct {
    uint site, memory;
    ulong index;
    uint lines, capacity;
} Status;

// The first thread to fault claims the record. Sites are numbered from 1 in it.
static bool fault(global Status *status, uint site, uint memory, ulong index) {
    if (atomic_cmpxchg(&status->site, 0u, site + 1u) == 0u) {
        status->memory = memory;
        status->index = index;
    }
    return true;
}
#define CHECK(holds, site, memory, index) ((holds) || !(failed = fault(status, site, memory, index)))

kernel void checked(
    global const uint *restrict m0,
    global uint *restrict m1,
    Launch launch,
    global Status *status
) {
    if ((launch.first[0] + get_global_id(0) >= launch.size[0]) |
        (launch.first[1] + get_global_id(1) >= launch.size[1]) |
        (launch.first[2] + get_global_id(2) >= launch.size[2])) return;
    m0 += launch.offset1;
    m1 += launch.offset2;
    bool failed = false;
    const uint v0 = (uint)launch.arg0;
    const ulong v1 = launch.first[0] + get_global_id(0);
    const ulong v2 = launch.len2;
    const bool v3 = v1 < v2;
    if (v3) {
        const uint v4 = CHECK(v1 < launch.len1, 0, 0, v1) ? m0[v1] : 0;
        const uint v5 = v0 == 0 ? 0 : as_int(v0) == -1 ? -v4 : (uint)(as_int(v4) / as_int(v0));
        m1[v1] = v5;
    }
}

kernel void proven(
    global const uint *restrict m0,
    global uint *restrict m1,
    Launch launch
) {
    if ((launch.first[0] + get_global_id(0) >= launch.size[0]) |
        (launch.first[1] + get_global_id(1) >= launch.size[1]) |
        (launch.first[2] + get_global_id(2) >= launch.size[2])) return;
    m0 += launch.offset1;
    m1 += launch.offset2;
    const uint v0 = (uint)launch.arg0;
    const ulong v1 = launch.first[0] + get_global_id(0);
    const ulong v2 = launch.len2;
    const bool v3 = v1 < v2;
    if (v3) {
        const uint v4 = m0[v1];
        const uint v5 = v0 == 0 ? 0 : as_int(v0) == -1 ? -v4 : (uint)(as_int(v4) / as_int(v0));
        m1[v1] = v5;
    }
}

kernel void interior(
    global const uint *restrict m0,
    global uint *restrict m1,
    Launch launch
) {
    m0 += launch.offset1;
    m1 += launch.offset2;
    const uint v0 = (uint)launch.arg0;
    const ulong v1 = launch.first[0] + get_global_id(0);
    const ulong v2 = launch.len2;
    const bool v3 = v1 < v2;
    if (true) {
        const uint v4 = m0[v1];
        const uint v5 = v0 == 0 ? 0 : as_int(v0) == -1 ? -v4 : (uint)(as_int(v4) / as_int(v0));
        m1[v1] = v5;
    }
}
