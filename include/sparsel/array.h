// What operators take (View) and what they return (Array). Both are dense and row-major.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sparsel/dtype.h"

namespace sparsel {

class SPARSEL_EXPORT Shape {
 public:
  static constexpr int kMaxRank = 16;

  /// Throws std::invalid_argument for a negative size, too many dimensions or too many elements.
  explicit Shape(std::span<const int64_t> sizes);
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

  int rank() const { return rank_; }
  int64_t elements() const { return elements_; }
  std::span<const int64_t> sizes() const { return {sizes_.data(), static_cast<size_t>(rank_)}; }

  /// A negative `dim` counts from the end.
  int64_t operator[](int dim) const { return sizes_[dim < 0 ? dim + rank_ : dim]; }
  bool operator==(const Shape&) const = default;

  /// For example "[3, 4]".
  std::string to_string() const;

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  int64_t elements_ = 1;
  int rank_;
};

/// Read-only elements that someone else owns, in the memory that the context's back end reads.
class SPARSEL_EXPORT View {
 public:
  View(const void* data, DType dtype, const Shape& shape)
      : data_(data), shape_(shape), dtype_(dtype) {}

  template <class T>
  View(const T* data, const Shape& shape) : View(data, dtype_of<T>(), shape) {}

  template <class T>
  View(const std::vector<T>& elements)
      : View(elements.data(), {static_cast<int64_t>(elements.size())}) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return shape_.elements(); }

  /// The elements as T, which the caller has matched to dtype().
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(data_);
  }

 private:
  const void* data_;
  Shape shape_;
  DType dtype_;
};

/// Elements that someone else owns, and that an operator may change.
class SPARSEL_EXPORT MutableView : public View {
 public:
  MutableView(void* data, DType dtype, const Shape& shape)
      : View(data, dtype, shape), elements_(data) {}

  template <class T>
  MutableView(std::vector<T>& elements) : View(elements), elements_(elements.data()) {}

  template <class T = void>
  T* mutable_data() const {
    return static_cast<T*>(elements_);
  }

 private:
  void* elements_;
};

/// Elements that a context allocated. Destroying the array gives them back.
class SPARSEL_EXPORT Array : public MutableView {
 public:
  /// Whatever keeps the memory alive, such as a framework's tensor.
  using Owner = std::unique_ptr<void, void (*)(void*)>;

  Array(void* data, DType dtype, const Shape& shape, Owner owner)
      : MutableView(data, dtype, shape), owner_(std::move(owner)) {}

  /// Lets a front end hand the memory to its framework.
  Owner release() && { return std::move(owner_); }

 private:
  Owner owner_;
};

}  // namespace sparsel
