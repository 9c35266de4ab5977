#include "provider/ort_api.h"

#include <new>
#include <string>

#include "base/error.h"

namespace tidl::ort {

void connect(const OrtApiBase* base) {
  table<OrtApiBase> = base;
  table<OrtApi> = GetApi(kApiVersion);
  if (!table<OrtApi>) {
    table<OrtApi> = GetApi(1);  // Enough to report the failure.
    fail("ONNX Runtime ", GetVersionString(), " is too old; use 1.24 or later, and from Python 1.25");
  }
  table<OrtEpApi> = GetEpApi();
  table<OrtModelEditorApi> = GetModelEditorApi();
}

void check(OrtStatus* status) {
  const Owned<OrtStatus, ReleaseStatus> failure(status);
  if (failure) fail(GetErrorMessage(status));
}

OrtStatus* current_failure() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return CreateStatus.unchecked(kFail, (std::string("tidl-ep: ") + error.what()).c_str());
    }
  } catch (const std::bad_alloc&) {
    return CreateStatus.unchecked(kFail, "tidl-ep: out of memory");
  } catch (...) {
    return CreateStatus.unchecked(kFail, "tidl-ep: an unknown exception was thrown");
  }
}

}  // namespace tidl::ort
