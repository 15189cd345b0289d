#include <cusparse.h>

#include <memory>

#include "ops/errors.h"
#include "peers.h"

namespace sparsel::test {
namespace {

constexpr cusparseOperation_t kAsItIs = CUSPARSE_OPERATION_NON_TRANSPOSE;

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  fail<std::runtime_error>("cuSPARSE: ", cusparseGetErrorString(status));
}

cusparseDnMatDescr_t describe(const View& mat) {
  cusparseDnMatDescr_t dense = nullptr;
  check(cusparseCreateDnMat(&dense, mat.shape()[0], mat.shape()[1], mat.shape()[1],
                            const_cast<void*>(mat.data()), CUDA_R_32F, CUSPARSE_ORDER_ROW));
  return dense;
}

class Product {
 public:
  Product(Context& context, const Segments& matrix, const View& mat, const View& out,
          cusparseSpMMAlg_t algorithm)
      : mat_(describe(mat)), out_(describe(out)), algorithm_(algorithm) {
    check(cusparseCreate(&session_));
    check(cusparseSetStream(session_, static_cast<cudaStream_t>(context.stream())));
    check(cusparseCreateCsr(&matrix_, matrix.rows(), mat.shape()[0], matrix.col->size(),
                            const_cast<void*>(matrix.rowptr.data()),
                            const_cast<void*>(matrix.col->data()),
                            const_cast<void*>(matrix.value->data()), CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    size_t bytes = 0;
    call(cusparseSpMM_bufferSize, &bytes);
    buffer_ = context.allocate(DType::kUInt8, {static_cast<int64_t>(bytes)});
    call(cusparseSpMM_preprocess, buffer_->mutable_data());
  }

  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;

  ~Product() {
    cusparseDestroySpMat(matrix_);
    cusparseDestroyDnMat(mat_);
    cusparseDestroyDnMat(out_);
    cusparseDestroy(session_);
  }

  void run() { call(cusparseSpMM, buffer_->mutable_data()); }

 private:
  template <class Step, class Last>
  void call(Step step, Last last) {
    const float one = 1;
    const float zero = 0;
    check(step(session_, kAsItIs, kAsItIs, &one, matrix_, mat_, &zero, out_, CUDA_R_32F, algorithm_,
               last));
  }

  cusparseHandle_t session_ = nullptr;
  cusparseSpMatDescr_t matrix_ = nullptr;
  cusparseDnMatDescr_t mat_;
  cusparseDnMatDescr_t out_;
  cusparseSpMMAlg_t algorithm_;
  std::optional<Array> buffer_;
};

}  // namespace

std::vector<Contender> vendor_products(Context& context, const Segments& matrix, const View& mat,
                                       const MutableView& out) {
  std::vector<Contender> contenders;
  const auto add = [&](const char* name, cusparseSpMMAlg_t algorithm) {
    const auto product = std::make_shared<Product>(context, matrix, mat, out, algorithm);
    contenders.push_back({name, [product] { product->run(); }});
  };
  add("cuSPARSE default", CUSPARSE_SPMM_ALG_DEFAULT);
  add("cuSPARSE alg1", CUSPARSE_SPMM_CSR_ALG1);
  add("cuSPARSE alg2", CUSPARSE_SPMM_CSR_ALG2);
  add("cuSPARSE alg3", CUSPARSE_SPMM_CSR_ALG3);
  return contenders;
}

}  // namespace sparsel::test
