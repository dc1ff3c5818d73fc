// The kernel is asked about real connections, in the states in which its answer would mislead.
#include "server/rpc/peer_user.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <string>
#include <utility>

#include "kernels/base/descriptor.h"
#include "proto/start_grpc.h"
#include "server/rpc/descriptor_users.h"
#include "server/rpc/unix_acceptor.h"
#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

sockaddr* Any(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

// Binds to `address` beside any other such socket, and fills in its port.
Descriptor Bound(sockaddr_in& address, uid_t user = geteuid()) {
  setfsuid(user);
  Descriptor bound(socket(AF_INET, SOCK_STREAM, 0));
  setfsuid(geteuid());
  const int yes = 1;
  socklen_t size = sizeof address;
  EXPECT_EQ(setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), 0);
  EXPECT_EQ(bind(bound.get(), Any(address), size), 0);
  EXPECT_EQ(getsockname(bound.get(), Any(address), &size), 0);
  return bound;
}

sockaddr_in Loopback() {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

class TcpPeerUserTest : public testing::Test {
 protected:
  struct Port {
    sockaddr_in address = Loopback();
    Descriptor socket = Bound(address);
  };
  struct Connection {
    Descriptor client;
    Descriptor accepted;
  };

  void SetUp() override {
    if (!Descriptor(socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG)).valid())
      GTEST_SKIP() << "no sock_diag";
    ASSERT_EQ(CheckTcpPeerUsers(), absl::OkStatus());
  }

  // All of a test's connections come from one port.
  Connection Connect(Port& to, uid_t user = geteuid()) {
    EXPECT_EQ(listen(to.socket.get(), 1), 0);
    Descriptor client = Bound(from_, user);
    EXPECT_EQ(connect(client.get(), Any(to.address), sizeof to.address), 0);
    return {std::move(client), Descriptor(accept(to.socket.get(), nullptr, nullptr))};
  }

  absl::StatusOr<uid_t> User() { return TcpPeerUser(ToEndpoint(*Any(from_))); }

  sockaddr_in from_ = Loopback();
  Port port_;
};

TEST_F(TcpPeerUserTest, ClosedSocketIsNoOnes) {
  Connection connection = Connect(port_);
  EXPECT_EQ(User(), absl::StatusOr<uid_t>(geteuid()));
  connection.client = {};
  EXPECT_FALSE(User().ok());
}

TEST_F(TcpPeerUserTest, CallOfAResetConnectionIsNotThatOfThePortsNextUser) {
  Connection old = Connect(port_);
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ASSERT_EQ(setsockopt(old.client.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
  old.client = {};
  {
    const Descriptor listener = Bound(from_);
    ASSERT_EQ(listen(listener.get(), 1), 0);
    EXPECT_FALSE(User().ok());
  }
  const Connection next = Connect(port_);
  EXPECT_FALSE(User().ok());
  old.accepted = {};
  EXPECT_TRUE(User().ok());
}

TEST_F(TcpPeerUserTest, TwoUsersOnOnePortAreNeither) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can connect as another user";
  Port second;
  Port third;
  const Connection one = Connect(port_, 41001);
  const Connection two = Connect(second, 41001);
  EXPECT_EQ(User(), absl::StatusOr<uid_t>(41001));
  const Connection of_root = Connect(third, 0);
  EXPECT_FALSE(User().ok());
}

// Or the call could be taken for one of whoever connects next.
TEST(DescriptorUsersTest, ANumberPassesToAnotherUserOnlyAfterARest) {
  DescriptorUsers users;
  const auto connect = [&](uid_t user, int seconds) {
    const DescriptorUsers::Clock::time_point now(std::chrono::seconds{seconds});
    return users.Assign(Descriptor(dup(STDERR_FILENO)), user, now).get();  // And closes it.
  };
  const int first = connect(41001, 0);
  EXPECT_EQ(connect(41001, 1), first);
  const int second = connect(0, 1000);
  EXPECT_GT(second, first);
  EXPECT_EQ(connect(0, 1030), second);
  EXPECT_EQ(users.Find(first), absl::StatusOr<uid_t>(41001));
  EXPECT_EQ(users.Find(second), absl::StatusOr<uid_t>(0));
  EXPECT_EQ(connect(0, 1100), first);
  EXPECT_EQ(users.Find(first), absl::StatusOr<uid_t>(0));
}

TEST(UnixAcceptorTest, CallKeepsItsUserAfterItsClientHasGone) {
  StartGrpc();
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  const std::string path = testing::TempDir() + "acceptor" + std::to_string(getpid());
  void* tag = nullptr;
  bool ok = false;
  {
    const UnixAcceptor acceptor(UnixListener::Open(path, std::nullopt).value(), *server);
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter wire(&context);
    context.AsyncNotifyWhenDone(&context);
    service.RequestCall(&context, &wire, queue.get(), queue.get(), &wire);
    grpc::ClientContext client;
    const grpc::Slice empty;
    const grpc::ByteBuffer request(&empty, 1);
    grpc::ByteBuffer response;
    std::atomic<bool> ended = false;
    grpc::GenericStub stub(grpc::CreateChannel("unix:" + path, grpc::InsecureChannelCredentials()));
    stub.UnaryCall(&client, "/a/b", {}, &request, &response, [&](auto) { ended = true; });
    ASSERT_TRUE(queue->Next(&tag, &ok));
    const auto before = UnixAcceptor::UserOf(context.peer());
    // That is what a client in the same process gets.
    ASSERT_TRUE(before.has_value() && absl::IsUnimplemented(before->status()));

    shutdown(std::stoi(context.peer().substr(sizeof "fd:" - 1)), SHUT_RDWR);
    ASSERT_TRUE(queue->Next(&tag, &ok));
    EXPECT_TRUE(context.IsCancelled());
    ASSERT_TRUE(Eventually([&] { return ended.load(); }));
    EXPECT_EQ(UnixAcceptor::UserOf(context.peer()), before);
  }
  EXPECT_NE(access(path.c_str(), F_OK), 0);
  server->Shutdown();
  queue->Shutdown();
  while (queue->Next(&tag, &ok)) {
  }
}

}  // namespace
}  // namespace powderd::server
