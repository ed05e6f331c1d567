// The GPU benchmarks, as one would write them in CUDA C.
//
// Each has two entry points. The plain one lets the compiler fuse products into sums, as it does by
// default. The one that ends in `_exact` rounds every operation, and so gives gpubridge's bits.

struct Exact {
    float value;
    __device__ Exact(float value) : value(value) {}
    __device__ explicit operator float() const { return value; }
};

__device__ inline Exact operator+(Exact a, Exact b) { return __fadd_rn(a.value, b.value); }
__device__ inline Exact operator-(Exact a, Exact b) { return __fsub_rn(a.value, b.value); }
__device__ inline Exact operator*(Exact a, Exact b) { return __fmul_rn(a.value, b.value); }

#define IN const float *__restrict__
#define OUT float *__restrict__

template <class Real> __device__ void saxpy_as(unsigned n, float a, IN x, IN y, OUT out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = float(Real(a) * x[i] + y[i]);
}

template <class Real> __device__ void mandelbrot_as(int rows, unsigned *out) {
    const int side = 1024, steps = 256;
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col >= side || row >= rows) return;
    Real pixel = 3.0f / side, cr = pixel * col - 2.0f, ci = pixel * row - 1.5f, zr = 0.0f, zi = 0.0f;
    int n = 0;
    for (; n < steps && float(zr * zr + zi * zi) <= 4.0f; n++) {
        Real next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
    }
    out[row * side + col] = n;
}

template <class Real> __device__ void nbody_as(int n, IN x, IN y, IN z, OUT out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Real xi = x[i], yi = y[i], zi = z[i], total = 0.0f;
    for (int j = 0; j < n; j++) {
        Real dx = x[j] - xi, dy = y[j] - yi, dz = z[j] - zi;
        Real d = dx * dx + dy * dy + dz * dz + 0.01f;
        total = total + float(dx) / float(d * sqrtf(float(d)));
    }
    out[i] = float(total);
}

template <class Real> __device__ void stencil_as(int rows, IN a, OUT out) {
    const int side = 4096, inner = side - 2;
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col >= inner || row >= rows) return;
    int i = (row + 1) * side + col + 1;
    out[row * inner + col] = float(0.2f * (Real(a[i]) + a[i - side] + a[i + side] + a[i - 1] + a[i + 1]));
}

#define ENTRIES(name, params, args)                                      \
    extern "C" __global__ void name params { name##_as<float> args; }    \
    extern "C" __global__ void name##_exact params { name##_as<Exact> args; }

ENTRIES(saxpy, (unsigned n, float a, IN x, IN y, OUT out), (n, a, x, y, out))
ENTRIES(mandelbrot, (int rows, unsigned *out), (rows, out))
ENTRIES(nbody, (int n, IN x, IN y, IN z, OUT out), (n, x, y, z, out))
ENTRIES(stencil, (int rows, IN a, OUT out), (rows, a, out))
