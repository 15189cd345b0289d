#include <sparsel/sparsel.h>

#include <vector>

int main() {
  const std::vector<int64_t> rowptr{0, 2, 2};
  const std::vector<int64_t> col{0, 1};
  const std::vector<float> value{1, 10};
  const std::vector<float> mat{2, 3};

  sparsel::HostContext context;
  const sparsel::Array out =
      sparsel::spmm(context, {rowptr, col, value}, {mat.data(), {2, 1}}, sparsel::Reduce::kSum);
  return out.data<float>()[0] == 32 && out.data<float>()[1] == 0 ? 0 : 1;
}
