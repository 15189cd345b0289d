// What a family's list of kernels is made of.
#pragma once

namespace sparsel {

/// The part of `Operator` that differs between back ends. It has the same signature, and gets
/// arguments whose dtypes and shapes are checked.
template <auto Operator>
struct Kernel {
  const char* name;
  decltype(Operator) function = nullptr;
};

/// Holds kernels, or lists of them. Converting it to a Kernel<Operator> finds that one.
template <class... Items>
struct KernelList : Items... {};

template <class... Items>
KernelList(Items...) -> KernelList<Items...>;

}  // namespace sparsel
