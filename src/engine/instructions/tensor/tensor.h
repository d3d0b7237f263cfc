// Instructions that use tensor maps: copies (copy.c), and changes to a map (replace.c).
#pragma once

#include "engine/instructions/bulk.h"
#include "model/tensor_box.h"

Lowering lower_tensor_copy, lower_tensormap;

// One lane's copy between its rows in global memory and one block's tile.
typedef struct TensorCopy {
    BulkCopy bulk;
    TensorMap map;
    TensorRequest request;
    TensorTile box;
    TensorRow *rows; // those that are not within `tensor` count as outside
    size_t row_count;
    Region tensor, tile;
    uint64_t tile_address;
    size_t tile_rows; // that fit
} TensorCopy;

// rows.c: judges the accesses and moves the bytes.
void tensor_load(const TensorCopy *copy);
void tensor_store(const TensorCopy *copy);

// faults.c. Each finding says what the map holds, and where it was made.
void tensor_report_refusal(const TensorCopy *copy, const char *problem);
void tensor_report_misaligned_tile(const TensorCopy *copy);
void tensor_report_tile_overrun(const TensorCopy *copy, uint64_t size);
void tensor_report_bad_row(const TensorCopy *copy, uint64_t address);
// For bytes at this address that cannot serve as a map. `region` is what holds them.
void tensor_report_no_map(const BulkCopy *copy, uint64_t address, const Region *region, bool is_misaligned);
