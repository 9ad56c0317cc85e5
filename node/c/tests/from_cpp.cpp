// The header compiles as C++, and its functions link from there.
#include <fyber.h>

namespace {
FYBER_DEFINE_STAMP(stamp, "board", "1.0");
}

extern "C" const fyber_stamp *stamp_from_cpp() {
  static_assert(FYBER_NODE_SIZE > FYBER_NODE_ALIGNMENT, "the size is a constant");
  return fyber_check_in(nullptr) == FYBER_ERR_NULL ? &stamp : nullptr;
}
