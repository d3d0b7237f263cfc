// The members of SparseLoops for the type `Value`. TYPED gives their names a suffix. A long row is added up in a
// `Sum`, since floats added one by one lose far more than a card's tree of sums does.

// With a factor of 0, what was there does not count, even a NaN.
static ALWAYS_INLINE Value TYPED(scaled)(Value factor, Value value) { return factor == 0 ? 0 : factor * value; }

static ALWAYS_INLINE bool TYPED(dot_rows)(const Lines a, const Value *x, uint64_t length, Value *y, Value alpha,
                                          Value beta) {
    const Value *values = a.values;
    for (int64_t i = 0, at = 0; i < a.count; i++) {
        Sum sum = 0;
        for (int64_t end = line_start(&a, i + 1); at < end; at++) {
            uint64_t k = line_index(&a, at);
            if (UNLIKELY(k >= length)) return false;
            sum += values[at] * x[k];
        }
        y[i] = alpha * (Value)sum + TYPED(scaled)(beta, y[i]);
    }
    return true;
}

// c += alpha a b, an entry of `a` at a time.
static ALWAYS_INLINE bool TYPED(add_rows)(const Lines a, DenseView b, DenseView c, Value alpha) {
    const Value *values = a.values;
    for (int64_t line = 0, at = 0; line < a.count; line++)
        for (int64_t end = line_start(&a, line + 1); at < end; at++) {
            int64_t major = a.majors ? index_at(a.majors, a.is_wide, at) - a.base : line, minor = line_index(&a, at);
            int64_t i = a.are_columns ? minor : major, k = a.are_columns ? major : minor;
            if (UNLIKELY((uint64_t)i >= (uint64_t)c.rows || (uint64_t)k >= (uint64_t)b.rows)) return false;
            Value factor = alpha * values[at];
            for (int64_t j = 0; j < c.columns; j++) AT(c, i, j) += factor * AT(b, k, j);
        }
    return true;
}

// An index that is out of range does no harm here.
static ALWAYS_INLINE void TYPED(fetch_ahead)(const Lines *a, int64_t at, int64_t count, const Value *rows, int64_t step,
                                             int64_t length) {
    if (at + LOOK_AHEAD >= count) return;
    uintptr_t row = (uintptr_t)rows + (uint64_t)line_index(a, at + LOOK_AHEAD) * step * sizeof(Value);
    for (size_t byte = 0; byte < min_u64(length * sizeof(Value), 4 * CACHE_LINE); byte += CACHE_LINE)
        __builtin_prefetch((const void *)(row + byte));
}

// c = alpha a b + beta c, where all three are stored by rows.
HOST_VECTOR_CLONES static bool TYPED(combine_rows)(const Lines a, DenseView b, DenseView c, Value alpha, Value beta) {
    for (int64_t i = 0, at = 0, count = line_start(&a, a.count); i < a.count; i++) {
        Value *restrict sums = &AT(c, i, 0);
        for (int64_t j = 0; j < c.columns; j++) sums[j] = TYPED(scaled)(beta, sums[j]);
        for (int64_t end = line_start(&a, i + 1); at < end; at++) {
            uint64_t k = line_index(&a, at);
            if (UNLIKELY(k >= (uint64_t)b.rows)) return false;
            TYPED(fetch_ahead)(&a, at, count, b.data, b.row_step, c.columns);
            Value factor = alpha * ((const Value *)a.values)[at];
            const Value *row = &AT(b, k, 0);
            for (int64_t j = 0; j < c.columns; j++) sums[j] += factor * row[j];
        }
    }
    return true;
}

// The commonest cases of add_rows for a vector, each with constants that leave its loop no choices to make.
static NOINLINE bool TYPED(add_to_vector)(const Lines *a, DenseView b, DenseView c, int64_t j, Value alpha) {
    const DenseView x = {&AT(b, 0, j), b.rows, 1, 1}, y = {&AT(c, 0, j), c.rows, 1, 1};
    const Lines columns = {a->count, a->offsets, a->indices, .are_columns = true, .values = a->values};
    const Lines entries = {1, a->offsets, a->indices, .values = a->values, a->majors};
    bool is_plain = !a->is_wide && !a->base;
    if (is_plain && a->majors && !a->are_columns) return TYPED(add_rows)(entries, x, y, alpha);
    if (is_plain && !a->majors && a->are_columns) return TYPED(add_rows)(columns, x, y, alpha);
    return TYPED(add_rows)(*a, x, y, alpha);
}

static NOINLINE void TYPED(add_blocks)(const Lines a, DenseView b, DenseView c, Value alpha) {
    if (!a.values) return; // it has no blocks
    int64_t height = a.blocks->block_rows, width = a.blocks->block_columns;
    int64_t down = block_place(a.blocks, 0, 1, 0), along = block_place(a.blocks, 0, 0, 1);
    for (int64_t line = 0; line < a.count; line++)
        for (int64_t j = 0, start = line_start(&a, line), end = line_start(&a, line + 1); j < c.columns; j++)
            for (int64_t i = 0; i < height; i++) {
                const Value *row = (const Value *)a.values + start * height * width + i * down;
                Value sum = 0;
                for (int64_t at = start; at < end; at++, row += height * width) {
                    const Value *x = &AT(b, line_index(&a, at) * width, j);
                    for (int64_t k = 0; k < width; k++) sum += row[k * along] * x[k * b.row_step];
                }
                AT(c, line * height + i, j) += alpha * sum;
            }
}

static bool TYPED(multiply)(const Lines *a, DenseView b, DenseView c, Number alpha, Number beta) {
    bool by_columns = b.row_step == 1 && c.row_step == 1, in_range = true;
    // The commonest case gets a loop in which the kind of index is a constant.
    bool is_plain = !a->is_wide && !a->base;
    const Lines plain = {a->count, a->offsets, a->indices, .values = a->values};
    // An empty list of entries has no `majors` either, but is one line.
    bool has_rows = !a->are_columns && !a->majors && !a->blocks && a->count == c.rows;
    if (by_columns && has_rows) {
        for (int64_t j = 0; in_range && j < c.columns; j++)
            in_range = is_plain ? TYPED(dot_rows)(plain, &AT(b, 0, j), b.rows, &AT(c, 0, j), alpha, beta)
                                : TYPED(dot_rows)(*a, &AT(b, 0, j), b.rows, &AT(c, 0, j), alpha, beta);
        return in_range;
    }
    if (b.column_step == 1 && c.column_step == 1 && has_rows) return TYPED(combine_rows)(*a, b, c, alpha, beta);
    DenseView stored = c.row_step == 1 ? (DenseView){c.data, c.columns, c.rows, c.column_step, 1} : c;
    for (int64_t i = 0; beta != 1 && i < stored.rows; i++)
        for (int64_t j = 0; j < stored.columns; j++) AT(stored, i, j) = TYPED(scaled)(beta, AT(stored, i, j));
    if (a->blocks) return TYPED(add_blocks)(*a, b, c, alpha), true;
    if (!by_columns) return TYPED(add_rows)(*a, b, c, alpha);
    for (int64_t j = 0; in_range && j < c.columns; j++) in_range = TYPED(add_to_vector)(a, b, c, j, alpha);
    return in_range;
}

// Four sums, so that each addition need not wait for the last.
static ALWAYS_INLINE Value TYPED(dot)(const Value *x, int64_t x_step, const Value *y, int64_t y_step, int64_t length) {
    Value sums[4] = {0}, rest = 0;
    for (int64_t left = length / 4; left > 0; left--, x += 4 * x_step, y += 4 * y_step)
        for (int k = 0; k < 4; k++) sums[k] += x[k * x_step] * y[k * y_step];
    for (int k = 0; k < (length & 3); k++) rest += x[k * x_step] * y[k * y_step];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest;
}

static ALWAYS_INLINE void TYPED(sample_blocks)(DenseView a, DenseView b, const Lines c, int64_t height, int64_t width,
                                               Value alpha, Value beta) {
    for (int64_t line = 0, at = 0; line < c.count; line++)
        for (int64_t end = line_start(&c, line + 1); at < end; at++)
            for (int64_t i = 0; i < height; i++)
                for (int64_t j = 0; j < width; j++) {
                    const Value *row = &AT(a, line * height + i, 0),
                                *column = &AT(b, 0, line_index(&c, at) * width + j);
                    Value *value = (Value *)c.values + (height * width > 1 ? block_place(c.blocks, at, i, j) : at);
                    *value = alpha * TYPED(dot)(row, a.column_step, column, b.row_step, a.columns) +
                             TYPED(scaled)(beta, *value);
                }
}

// The commonest case: single entries, and both vectors of each product lie together.
HOST_VECTOR_CLONES static void TYPED(sample_runs)(DenseView a, DenseView b, const Lines c, Value alpha, Value beta) {
    Value *values = (Value *)c.values;
    for (int64_t i = 0, at = 0, count = line_start(&c, c.count); i < c.count; i++)
        for (int64_t end = line_start(&c, i + 1); at < end; at++) {
            TYPED(fetch_ahead)(&c, at, count, b.data, b.column_step, a.columns);
            values[at] = alpha * TYPED(dot)(&AT(a, i, 0), 1, &AT(b, 0, line_index(&c, at)), 1, a.columns) +
                         TYPED(scaled)(beta, values[at]);
        }
}

static void TYPED(sample)(DenseView a, DenseView b, const Lines *c, Number alpha, Number beta) {
    if (c->blocks)
        TYPED(sample_blocks)(a, b, *c, c->blocks->block_rows, c->blocks->block_columns, alpha, beta);
    else if (a.column_step == 1 && b.row_step == 1)
        TYPED(sample_runs)(a, b, *c, alpha, beta);
    else
        TYPED(sample_blocks)(a, b, *c, 1, 1, alpha, beta);
}

static void TYPED(solve)(const Lines *lines, const void *diagonal, bool is_upper, DenseView b, DenseView c,
                         Number alpha) {
    const Lines a = *lines;
    const Value *values = a.values;
    for (int64_t j = 0; j < c.columns; j++)
        for (int64_t done = 0; done < a.count; done++) {
            int64_t i = is_upper ? a.count - 1 - done : done;
            Value sum = (Value)alpha * AT(b, i, j);
            for (int64_t at = line_start(&a, i), end = line_start(&a, i + 1); at < end; at++)
                sum -= values[at] * AT(c, line_index(&a, at), j);
            AT(c, i, j) = diagonal ? sum / ((const Value *)diagonal)[i] : sum;
        }
}

static void TYPED(multiply_sparse)(const Lines *left, const Lines *right, const Lines *result, void *row) {
    const Lines a = *left, b = *right, c = *result;
    Value *sums = row;
    for (int64_t i = 0; i < a.count; i++) {
        for (int64_t at = line_start(&a, i); at < line_start(&a, i + 1); at++) {
            int64_t k = line_index(&a, at);
            Value factor = ((const Value *)a.values)[at];
            for (int64_t in = line_start(&b, k), end = line_start(&b, k + 1); in < end; in++)
                sums[line_index(&b, in)] += factor * ((const Value *)b.values)[in];
        }
        for (int64_t at = line_start(&c, i); at < line_start(&c, i + 1); at++) {
            ((Value *)c.values)[at] = sums[line_index(&c, at)];
            sums[line_index(&c, at)] = 0;
        }
    }
}

static ALWAYS_INLINE double TYPED(magnitude)(Value value) { return fabs(creal(value)) + fabs(cimag(value)); }

static ALWAYS_INLINE void TYPED(swap)(Value *one, Value *other) {
    Value kept = *one;
    *one = *other;
    *other = kept;
}

// Gaussian elimination. Row exchanges widen the upper band to 2 `side`.
static ALWAYS_INLINE void TYPED(eliminate)(int side, bool pivots, const void *const diagonals[], int64_t step,
                                           DenseView x, Value *room) {
    const DenseView a = {room + side, .row_step = 3 * side, 1};
    int64_t n = x.rows;
    for (int64_t i = 0; i < n; i++)
        for (int d = -side; d <= 2 * side; d++)
            AT(a, i, i + d) = d <= side && i + d >= 0 && i + d < n ? ((const Value *)diagonals[side + d])[i * step] : 0;
    for (int64_t k = 0; k < n; k++) {
        int64_t pivot = k, last = k + side < n ? k + side : n - 1;
        for (int64_t i = k + 1; pivots && i <= last; i++)
            if (TYPED(magnitude)(AT(a, i, k)) > TYPED(magnitude)(AT(a, pivot, k))) pivot = i;
        for (int d = 0; pivot != k && d <= 2 * side; d++) TYPED(swap)(&AT(a, k, k + d), &AT(a, pivot, k + d));
        for (int64_t j = 0; pivot != k && j < x.columns; j++) TYPED(swap)(&AT(x, k, j), &AT(x, pivot, j));
        for (int64_t i = k + 1; i <= last; i++) {
            Value factor = AT(a, i, k) / AT(a, k, k);
            for (int d = 1; d <= 2 * side; d++) AT(a, i, k + d) -= factor * AT(a, k, k + d);
            for (int64_t j = 0; j < x.columns; j++) AT(x, i, j) -= factor * AT(x, k, j);
        }
    }
    for (int64_t j = 0; j < x.columns; j++)
        for (int64_t i = n - 1; i >= 0; i--) {
            Value sum = AT(x, i, j);
            for (int d = 2 * side; d > 0; d--)
                if (i + d < n) sum -= AT(a, i, i + d) * AT(x, i + d, j);
            AT(x, i, j) = sum / AT(a, i, i);
        }
}

static void TYPED(solve_banded)(int side, bool pivots, const void *const diagonals[], int64_t step, DenseView x,
                                void *room) {
    if (side == 1)
        TYPED(eliminate)(1, pivots, diagonals, step, x, room);
    else
        TYPED(eliminate)(MAX_BAND, pivots, diagonals, step, x, room);
}

static const SparseLoops TYPED(loops) = {TYPED(multiply), TYPED(sample), TYPED(solve), TYPED(multiply_sparse),
                                         TYPED(solve_banded)};

#undef Value
#undef Sum
#undef TYPED
