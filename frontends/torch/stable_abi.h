// The part of PyTorch's stable C ABI that we call, as of torch 2.10.
//
// Declaring it here lets the library build with no torch installed. A test compiles this file
// together with torch's own headers, which fails if any declaration differs.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct AtenTensorOpaque;
struct CUDAGuardOpaque;
struct MUSAGuardOpaque;
struct StableListOpaque;
struct TorchLibraryOpaque;

int32_t aoti_torch_device_type_cpu();
int32_t aoti_torch_device_type_cuda();
int32_t aoti_torch_device_type_privateuse1();
int32_t aoti_torch_dtype_bool();
int32_t aoti_torch_dtype_uint8();
int32_t aoti_torch_dtype_int8();
int32_t aoti_torch_dtype_int16();
int32_t aoti_torch_dtype_int32();
int32_t aoti_torch_dtype_int64();
int32_t aoti_torch_dtype_float16();
int32_t aoti_torch_dtype_bfloat16();
int32_t aoti_torch_dtype_float32();
int32_t aoti_torch_dtype_float64();

// These return 0 on success.
int32_t aoti_torch_get_dim(AtenTensorOpaque* tensor, int64_t* dim);
int32_t aoti_torch_get_sizes(AtenTensorOpaque* tensor, int64_t** sizes);
int32_t aoti_torch_get_strides(AtenTensorOpaque* tensor, int64_t** strides);
int32_t aoti_torch_get_dtype(AtenTensorOpaque* tensor, int32_t* dtype);
int32_t aoti_torch_get_device_type(AtenTensorOpaque* tensor, int32_t* type);
int32_t aoti_torch_get_device_index(AtenTensorOpaque* tensor, int32_t* index);
int32_t aoti_torch_is_contiguous(AtenTensorOpaque* tensor, bool* contiguous);
int32_t torch_get_const_data_ptr(AtenTensorOpaque* tensor, const void** data);
int32_t torch_get_mutable_data_ptr(AtenTensorOpaque* tensor, void** data);
int32_t aoti_torch_empty_strided(int64_t dim, const int64_t* sizes, const int64_t* strides,
                                 int32_t dtype, int32_t device_type, int32_t device_index,
                                 AtenTensorOpaque** tensor);
int32_t aoti_torch_copy_(AtenTensorOpaque* to, AtenTensorOpaque* from, int32_t non_blocking);
int32_t aoti_torch_delete_tensor_object(AtenTensorOpaque* tensor);

int32_t torch_new_list_reserve_size(size_t size, StableListOpaque** list);
int32_t torch_list_size(StableListOpaque* list, size_t* size);
int32_t torch_list_get_item(StableListOpaque* list, size_t index, uint64_t* item);
int32_t torch_list_push_back(StableListOpaque* list, uint64_t item);
int32_t torch_delete_list(StableListOpaque* list);

int32_t torch_get_num_threads(uint32_t* threads);
int32_t torch_parallel_for(int64_t begin, int64_t end, int64_t grain,
                           void (*run)(int64_t, int64_t, void*), void* argument);

// Only a CUDA or ROCm build of torch has these.
int32_t aoti_torch_create_cuda_guard(int32_t device_index, CUDAGuardOpaque** guard);
int32_t aoti_torch_delete_cuda_guard(CUDAGuardOpaque* guard);
int32_t aoti_torch_get_current_cuda_stream(int32_t device_index, void** stream);

// Only torch_musa has these.
int32_t aoti_torch_create_musa_guard(int32_t device_index, MUSAGuardOpaque** guard);
int32_t aoti_torch_delete_musa_guard(MUSAGuardOpaque* guard);
int32_t aoti_torch_get_current_musa_stream(int32_t device_index, void** stream);

int32_t aoti_torch_library_init_impl(const char* space, const char* dispatch_key, const char* file,
                                     uint32_t line, TorchLibraryOpaque** library);
int32_t aoti_torch_delete_library_object(TorchLibraryOpaque* library);
int32_t torch_library_impl(TorchLibraryOpaque* library, const char* name,
                           void (*kernel)(uint64_t*, uint64_t, uint64_t), uint64_t abi_version);
}

namespace sparsel::pytorch {

inline constexpr uint64_t kAbiVersion = 0x020A000000000000;

}  // namespace sparsel::pytorch
