// The benchmark's kernels. Each takes two inputs, an output and a size, and perhaps the number of its launch.
#include "dialect.h"
#include "shapes.h"

KERNEL streaming(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i < n) out[i] = a[i] + 3.0f * b[i];
}

KERNEL stencil(GLOBAL const float *in, GLOBAL const float *source, GLOBAL float *out, int side) {
    int x = GLOBAL_X, y = GLOBAL_Y, i = y * side + x;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1)
        out[i] = in[i];
    else
        out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - side] + in[i + side]) + source[i];
}

KERNEL matmul(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int side) {
    SHARED float a_tile[TILE][TILE];
    SHARED float b_tile[TILE][TILE];
    int x = THREAD_X, y = THREAD_Y, column = GLOBAL_X, row = GLOBAL_Y;
    float sum = 0;
    for (int start = 0; start < side; start += TILE) {
        a_tile[y][x] = a[row * side + start + x];
        b_tile[y][x] = b[(start + y) * side + column];
        BARRIER();
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        BARRIER();
    }
    out[row * side + column] = sum;
}

KERNEL reduction(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int n) {
    SHARED float partial[THREADS];
    int thread = THREAD_X, i = GLOBAL_X;
    partial[thread] = i < n ? a[i] * b[i] : 0;
    BARRIER();
    for (int reach = THREADS / 2; reach > 0; reach /= 2) {
        if (thread < reach) partial[thread] += partial[thread + reach];
        BARRIER();
    }
    if (thread == 0) out[BLOCK_X] = partial[0];
}

KERNEL atomics(GLOBAL const int *keys, GLOBAL const int *weights, GLOBAL int *bins, int n) {
    int i = GLOBAL_X;
    if (i < n) ATOMIC_ADD(&bins[keys[i] % BINS], weights[i] & 3);
}

KERNEL gather(GLOBAL const int *indices, GLOBAL const float *table, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i < n) out[i] = table[indices[i]];
}

KERNEL compute(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    float x = a[i], y = b[i];
    for (int step = 0; step < 256; step++) {
        float next = 0.25f * (x * x - y * y) + 0.3f;
        y = 0.5f * x * y + 0.4f;
        x = next;
    }
    out[i] = x + y + a[i];
}

// The lengths of Collatz sequences: lanes branch apart at every step, and leave at different times.
KERNEL divergent(GLOBAL const int *a, GLOBAL const int *b, GLOBAL int *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    unsigned value = a[i] % 100000 + 1;
    int steps = b[i] & 1;
    while (value != 1) {
        if (value & 1) {
            value = 3 * value + 1;
            steps++;
        } else {
            do {
                value /= 2;
                steps++;
            } while (!(value & 1));
        }
    }
    out[i] = steps;
}

// Bytes, halves, doubles and vectors.

KERNEL grayscale(GLOBAL const unsigned char *rgb, GLOBAL const int *unused, GLOBAL unsigned char *out, int n) {
    int i = GLOBAL_X;
    if (i < n) out[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

KERNEL blend(GLOBAL const unsigned char *a, GLOBAL const unsigned char *b, GLOBAL unsigned char *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    for (int channel = 0; channel < 3; channel++)
        out[3 * i + channel] = (a[3 * i + channel] * (channel + 1) + b[3 * i + channel] * (3 - channel)) / 4;
}

KERNEL sobel(GLOBAL const unsigned char *in, GLOBAL const int *unused, GLOBAL unsigned char *out, int side) {
    int x = GLOBAL_X, y = GLOBAL_Y, i = y * side + x;
    if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
    int up = i - side, down = i + side;
    int across = in[up + 1] + 2 * in[i + 1] + in[down + 1] - in[up - 1] - 2 * in[i - 1] - in[down - 1];
    int along = in[down - 1] + 2 * in[down] + in[down + 1] - in[up - 1] - 2 * in[up] - in[up + 1];
    out[i] = min((int)(abs(across) + abs(along)), 255);
}

KERNEL halves(GLOBAL const half *a, GLOBAL const half *b, GLOBAL half *out, int n) {
    int i = GLOBAL_X;
    if (i < n) STORE_HALF(out, i, LOAD_HALF(a, i) + 2.0f * LOAD_HALF(b, i));
}

KERNEL daxpy(GLOBAL const double *x, GLOBAL const int *unused, GLOBAL double *y, int n) {
    for (int i = GLOBAL_X; i < n; i += THREADS_X) y[i] += 0.5 * x[i];
}

KERNEL heat(GLOBAL const double *in, GLOBAL const int *unused, GLOBAL double *out, int side) {
    int x = GLOBAL_X, y = GLOBAL_Y, plane = side * side;
    if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
    for (int z = 1; z < side - 1; z++) {
        int i = z * plane + y * side + x;
        out[i] =
            0.4 * in[i] + 0.1 * (in[i - 1] + in[i + 1] + in[i - side] + in[i + side] + in[i - plane] + in[i + plane]);
    }
}

KERNEL vectors(GLOBAL const float4 *a, GLOBAL const float4 *b, GLOBAL float4 *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    float4 p = a[i], q = b[i];
    p.x += q.w, p.y += q.z, p.z *= q.y, p.w *= q.x;
    out[i] = p;
}

KERNEL nbody(GLOBAL const float4 *bodies, GLOBAL const int *unused, GLOBAL float4 *out, int n) {
    SHARED float4 tile[THREADS];
    float4 own = bodies[GLOBAL_X], force = own;
    for (int start = 0; start < n; start += THREADS) {
        tile[THREAD_X] = bodies[start + THREAD_X];
        BARRIER();
        for (int k = 0; k < THREADS; k++) {
            float4 other = tile[k];
            float x = other.x - own.x, y = other.y - own.y, z = other.z - own.z;
            float inverse = rsqrt(x * x + y * y + z * z + 0.5f), pull = other.w * inverse * inverse * inverse;
            force.x += x * x * pull, force.y += y * y * pull, force.z += z * z * pull;
        }
        BARRIER();
    }
    out[GLOBAL_X] = force;
}

// Structs, rows, columns and odd strides.

typedef struct {
    float x, y, z, speed_x, speed_y, speed_z, mass;
} Particle;

KERNEL particles(GLOBAL const float *push, GLOBAL const int *unused, GLOBAL Particle *all, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    Particle p = all[i];
    p.speed_z += push[i] * p.mass;
    p.x += 0.5f * p.speed_x, p.y += 0.5f * p.speed_y, p.z += 0.5f * p.speed_z;
    all[i] = p;
}

KERNEL columns(GLOBAL const float *in, GLOBAL const int *unused, GLOBAL float *out, int side) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x < side && y < side) out[x * side + y] = in[y * side + x];
}

KERNEL tiled(GLOBAL const float *in, GLOBAL const int *unused, GLOBAL float *out, int side) {
    SHARED float tile[TILE][TILE + 1];
    if (GLOBAL_X < side && GLOBAL_Y < side) tile[THREAD_Y][THREAD_X] = in[GLOBAL_Y * side + GLOBAL_X];
    BARRIER();
    int x = BLOCK_Y * TILE + THREAD_X, y = BLOCK_X * TILE + THREAD_Y;
    if (x < side && y < side) out[y * side + x] = tile[THREAD_X][THREAD_Y];
}

KERNEL matvec(GLOBAL const float *matrix, GLOBAL const float *x, GLOBAL float *out, int side) {
    int row = GLOBAL_X;
    if (row >= side) return;
    float sum = 0;
    for (int k = 0; k < side; k++) sum += matrix[row * side + k] * x[k];
    out[row] = sum;
}

KERNEL strided(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i < n) out[5 * i + 2] = a[7 * i] + b[3 * i + 1];
}

// It adds to global memory at each step.
KERNEL accumulate(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int side) {
    int column = GLOBAL_X, row = GLOBAL_Y;
    if (row >= side || column >= side) return;
    out[row * side + column] *= 0.5f;
    for (int k = 0; k < side; k++) out[row * side + column] += a[row * side + k] * b[k * side + column];
}

// Guarded edges, partial warps and indices that are worked out.

KERNEL convolution(GLOBAL const float *in, GLOBAL const float *weights, GLOBAL float *out, int side) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= side || y >= side) return;
    float sum = 0;
    for (int down = -2; down <= 2; down++)
        for (int across = -2; across <= 2; across++)
            sum += weights[5 * down + across + 12] *
                   in[min(max(y + down, 0), side - 1) * side + min(max(x + across, 0), side - 1)];
    out[y * side + x] = sum;
}

KERNEL pooling(GLOBAL const float *in, GLOBAL const int *unused, GLOBAL float *out, int side) {
    int i = GLOBAL_X, x = i % side, y = i / side;
    if (y >= side) return;
    GLOBAL const float *corner = in + 4 * y * side + 2 * x;
    out[i] = fmax(fmax(corner[0], corner[1]), fmax(corner[2 * side], corner[2 * side + 1]));
}

KERNEL ragged(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i < n && a[i] > 0.5f) out[i] = a[i] * b[i];
}

// One step of Floyd and Warshall's shortest paths.
KERNEL paths(GLOBAL const int *unused, GLOBAL const int *also_unused, GLOBAL int *lengths, int side, int via) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= side || y >= side) return;
    via %= side;
    int through = lengths[y * side + via] + lengths[via * side + x];
    if (through < lengths[y * side + x]) lengths[y * side + x] = through;
}

KERNEL normalize_rows(GLOBAL const float *in, GLOBAL const int *unused, GLOBAL float *out, int side) {
    SHARED float partial[THREADS];
    int thread = THREAD_X, start = BLOCK_X * side;
    float sum = 0;
    for (int k = thread; k < side; k += THREADS) sum += out[start + k] = exp(in[start + k]);
    partial[thread] = sum;
    BARRIER();
    for (int reach = THREADS / 2; reach > 0; reach /= 2) {
        if (thread < reach) partial[thread] += partial[thread + reach];
        BARRIER();
    }
    for (int k = thread; k < side; k += THREADS) out[start + k] /= partial[0];
}

// Sorting networks, scans and tables.

KERNEL bitonic(GLOBAL const int *in, GLOBAL const int *unused, GLOBAL int *out, int n) {
    SHARED int keys[THREADS];
    int own = THREAD_X;
    keys[own] = in[GLOBAL_X];
    BARRIER();
    for (int run = 2; run <= THREADS; run *= 2) {
        for (int reach = run / 2; reach > 0; reach /= 2) {
            int other = own ^ reach;
            if (other > own) {
                int low = keys[own], high = keys[other];
                if ((low > high) == !(own & run)) keys[own] = high, keys[other] = low;
            }
            BARRIER();
        }
    }
    out[GLOBAL_X] = keys[own];
}

// One step of a network in global memory.
KERNEL exchange(GLOBAL const int *unused, GLOBAL const int *also_unused, GLOBAL int *keys, int n, int step) {
    int own = GLOBAL_X, other = own ^ (1 << step % 12);
    if (other < own || other >= n) return;
    int low = keys[own], high = keys[other];
    if (low > high) keys[own] = high, keys[other] = low;
}

KERNEL scan(GLOBAL const int *in, GLOBAL const int *unused, GLOBAL int *out, int n) {
    SHARED int sums[2 * THREADS];
    int thread = THREAD_X, i = 2 * GLOBAL_X, stride = 1;
    sums[2 * thread] = in[i] & 15, sums[2 * thread + 1] = in[i + 1] & 15;
    for (int active = THREADS; active > 0; active /= 2, stride *= 2) {
        BARRIER();
        if (thread < active) sums[stride * (2 * thread + 2) - 1] += sums[stride * (2 * thread + 1) - 1];
    }
    if (thread == 0) sums[2 * THREADS - 1] = 0;
    for (int active = 1; active <= THREADS; active *= 2) {
        stride /= 2;
        BARRIER();
        if (thread < active) {
            int left = stride * (2 * thread + 1) - 1, right = left + stride, carried = sums[left];
            sums[left] = sums[right];
            sums[right] += carried;
        }
    }
    BARRIER();
    out[i] = sums[2 * thread], out[i + 1] = sums[2 * thread + 1];
}

KERNEL hashing(GLOBAL const int *keys, GLOBAL const int *unused, GLOBAL int *table, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    int key = keys[i] + 1;
    for (unsigned slot = key * 2654435761u % (2 * n);; slot = (slot + 1) % (2 * n)) {
        int found = ATOMIC_CAS(&table[slot], 0, key);
        if (found == 0 || found == key) break;
    }
}

KERNEL search(GLOBAL const int *keys, GLOBAL const int *sorted, GLOBAL int *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    int key = keys[i], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    out[i] = low;
}

// A thread for each row of a sparse matrix, whose rows have up to 15 entries.
KERNEL sparse_rows(GLOBAL const int *places, GLOBAL const float *x, GLOBAL float *out, int n) {
    int row = GLOBAL_X;
    if (row >= n) return;
    float sum = 0;
    for (int k = 1; k <= (places[16 * row] & 15); k++) sum += x[places[16 * row + k] / 16];
    out[row] = sum;
}

KERNEL scatter(GLOBAL const int *places, GLOBAL const float *in, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i < n) out[places[i]] = in[i];
}

KERNEL histogram(GLOBAL const unsigned char *in, GLOBAL const int *unused, GLOBAL int *bins, int n) {
    SHARED int counts[THREADS];
    counts[THREAD_X] = 0;
    BARRIER();
    for (int i = GLOBAL_X; i < n; i += THREADS_X) ATOMIC_ADD(&counts[in[i]], 1);
    BARRIER();
    ATOMIC_ADD(&bins[THREAD_X], counts[THREAD_X]);
}

// A local array with indices that only the data decides.
KERNEL median(GLOBAL const float *in, GLOBAL const int *unused, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    float window[7];
    for (int k = 0; k < 7; k++) {
        float value = in[min(i + k, n - 1)];
        int place = k;
        for (; place > 0 && window[place - 1] > value; place--) window[place] = window[place - 1];
        window[place] = value;
    }
    out[i] = window[3];
}

KERNEL options(GLOBAL const float *prices, GLOBAL const float *years, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i >= n) return;
    float price = prices[i] + 0.5f, time = years[i] + 0.25f, spread = 0.3f * sqrt(time);
    float d = (log(price) + 0.065f * time) / spread;
    out[i] = price / (1 + exp(-1.7f * d)) - exp(-0.02f * time) / (1 + exp(-1.7f * (d - spread)));
}

// It is launched many times, on little data.
KERNEL tiny(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *out, int n) {
    int i = GLOBAL_X;
    if (i < n) out[i] = 0.5f * out[i] + a[i] * b[i];
}
