#include "server/rpc/ring_service.h"

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "server/engine/out_of_memory.h"
#include "server/log/log.h"
#include "server/rpc/convert.h"
#include "server/rpc/unix_acceptor.h"

namespace powderd::server {

grpc::Status RingService::OpenRing(grpc::ServerContext* context, const v1::OpenRingRequest* request,
                                   v1::OpenRingResponse* response) {
  const absl::Status status = CatchOutOfMemory([&]() -> absl::Status {
    if (!UnixAcceptor::UserOf(context->peer())) {
      return absl::FailedPreconditionError("rings are lent only over a Unix socket");
    }
    POWDERD_RETURN_IF_ERROR(CheckAllKnown(*request));
    POWDERD_ASSIGN_OR_RETURN(const RingLender::Offer offer, lender_.Open(request->bytes()));
    response->set_bytes(offer.bytes);
    response->set_token(offer.token);
    response->set_key(offer.key);
    return absl::OkStatus();
  });
  if (status.ok()) {
    Log(LogLevel::kDebug, absl::StrCat("ring of ", response->bytes(), " bytes made"));
  } else {
    Log(LogLevel::kInfo, absl::StrCat("ring refused: ", status.ToString()));
  }
  return ToGrpc(status);
}

}  // namespace powderd::server
