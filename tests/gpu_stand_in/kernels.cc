// The kernels that scale pixels, so that a uint8 batch can stay on the stand-in as on a real GPU.
// TensorFlow runs any op that has no kernel here on the CPU.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "tensorflow/c/kernels.h"

struct Input {
  TF_Tensor* tensor = nullptr;
  std::vector<int64_t> shape;

  Input(TF_OpKernelContext* context, int index, TF_Status* status) {
    TF_GetInput(context, index, &tensor, status);
    for (int axis = 0; axis < TF_NumDims(tensor); ++axis) shape.push_back(TF_Dim(tensor, axis));
  }
  ~Input() { TF_DeleteTensor(tensor); }

  // The side along an axis that is counted from the last, as broadcasting does.
  int64_t side(size_t from_last) const {
    return from_last < shape.size() ? shape[shape.size() - 1 - from_last] : 1;
  }

  // The float that broadcasting puts at `position` in a result of shape `result`.
  float at(int64_t position, const std::vector<int64_t>& result) const {
    int64_t offset = 0, stride = 1;
    for (size_t from_last = 0; from_last < shape.size(); ++from_last) {
      int64_t length = result[result.size() - 1 - from_last];
      if (side(from_last) > 1) offset += position % length * stride;
      position /= length;
      stride *= side(from_last);
    }
    return static_cast<float*>(TF_TensorData(tensor))[offset];
  }
};

static void fill_output(TF_OpKernelContext* context, const std::vector<int64_t>& shape,
                        TF_Status* status, const std::function<float(int64_t)>& value_at) {
  int64_t count = 1;
  for (int64_t side : shape) count *= side;
  TF_Tensor* output = TF_AllocateOutput(context, 0, TF_FLOAT, shape.data(), shape.size(),
                                        count * sizeof(float), status);
  if (TF_GetCode(status) != TF_OK) return TF_OpKernelContext_Failure(context, status);
  float* values = static_cast<float*>(TF_TensorData(output));
  for (int64_t position = 0; position < count; ++position) values[position] = value_at(position);
  TF_DeleteTensor(output);
}

static void cast_bytes(void*, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  Input bytes(context, 0, status);
  auto* values = static_cast<uint8_t*>(TF_TensorData(bytes.tensor));
  fill_output(context, bytes.shape, status, [&](int64_t position) { return values[position]; });
  TF_DeleteStatus(status);
}

template <typename Operation>
static void elementwise(void*, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  Input a(context, 0, status), b(context, 1, status);
  std::vector<int64_t> shape(std::max(a.shape.size(), b.shape.size()));
  for (size_t from_last = 0; from_last < shape.size(); ++from_last) {
    shape.rbegin()[from_last] = a.side(from_last) == 1 ? b.side(from_last) : a.side(from_last);
  }
  fill_output(context, shape, status, [&](int64_t position) {
    return Operation()(a.at(position, shape), b.at(position, shape));
  });
  TF_DeleteStatus(status);
}

static void add_kernel(const char* op, void (*compute)(void*, TF_OpKernelContext*),
                       const std::vector<std::pair<const char*, TF_DataType>>& types) {
  TF_Status* status = TF_NewStatus();
  TF_KernelBuilder* builder = TF_NewKernelBuilder(op, "GPU", nullptr, compute, nullptr);
  for (auto [name, type] : types) TF_KernelBuilder_TypeConstraint(builder, name, type, status);
  TF_RegisterKernelBuilder(op, builder, status);
  TF_DeleteStatus(status);
}

void TF_InitKernel() {
  add_kernel("Cast", cast_bytes, {{"SrcT", TF_UINT8}, {"DstT", TF_FLOAT}});
  add_kernel("Mul", elementwise<std::multiplies<float>>, {{"T", TF_FLOAT}});
  add_kernel("AddV2", elementwise<std::plus<float>>, {{"T", TF_FLOAT}});
  add_kernel("Sub", elementwise<std::minus<float>>, {{"T", TF_FLOAT}});
}
