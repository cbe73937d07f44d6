// bench_grpc SOCKET: the least that gRPC costs between two processes. A child
// answers empty messages from one thread, without parsing them.
//
//   unary N    N calls, each timed
//   stream N   N round trips on one open stream, each timed

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/synchronization/mutex.h"
#include "proto/npud.grpc.pb.h"
#include "tools/bench/contenders/session.h"

namespace npud::bench {
namespace {

void Require(bool ok, const std::string& otherwise) {
  if (!ok) throw std::runtime_error("bare gRPC: " + otherwise);
}

void Echo(const std::string& address) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  Require(server != nullptr, "cannot listen on " + address);
  // Only one operation is ever outstanding.
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue->Next(&tag, &ok) && ok;
  };
  while (true) {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter call(&context);
    service.RequestCall(&context, &call, queue.get(), queue.get(), &call);
    if (!await()) return;
    grpc::ByteBuffer message;
    const auto read = [&] {
      call.Read(&message, &call);
      return await();
    };
    if (context.method().ends_with("/Run") && read()) {
      call.WriteAndFinish(message, {}, grpc::Status::OK, &call);
    } else {
      while (read()) {
        call.Write(message, &call);
        await();
      }
      call.Finish(grpc::Status::OK, &call);
    }
    await();
  }
}

Measurement Unary(v1::Npud::Stub& stub, size_t count) {
  Measurement result;
  const v1::Job request;
  v1::JobResult reply;
  while (count-- > 0) {
    result.Time([&] {
      grpc::ClientContext context;
      Require(stub.Run(&context, request, &reply).ok(), "a call failed");
    });
  }
  return result;
}

Measurement Stream(v1::Npud::Stub& stub, size_t count) {
  Measurement result;
  const v1::Submission request;
  v1::Completion reply;
  grpc::ClientContext context;
  const auto stream = stub.Submit(&context);
  while (count-- > 0) {
    result.Time([&] {
      Require(stream->Write(request) && stream->Read(&reply),
              "the stream broke");
    });
  }
  Require(stream->WritesDone() && stream->Finish().ok(), "the stream failed");
  return result;
}

void Call(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  // npud's client retries nothing either.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  const auto channel = grpc::CreateCustomChannel(
      address, grpc::InsecureChannelCredentials(), arguments);
  Require(channel->WaitForConnected(std::chrono::system_clock::now() +
                                    std::chrono::minutes(1)),
          "the server did not start");
  const auto stub = v1::Npud::NewStub(channel);
  Serve([&](const std::string& command, const std::vector<size_t>& numbers) {
    return (command == "unary" ? Unary : Stream)(*stub, numbers.at(0));
  });
}

void Main(int argc, char** argv) {
  Require(argc == 2, "this program is for `tools/dev bench` to run");
  const std::string address = std::string("unix:") + argv[1];
  // Debian's Abseil has this on, which makes a call take half as long again.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const pid_t parent = getpid();
  const pid_t child = fork();
  Require(child >= 0, "cannot fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) Echo(address);
    return;
  }
  Call(address);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace npud::bench

int main(int argc, char** argv) {
  return npud::bench::ExitCodeOf([&] { npud::bench::Main(argc, argv); });
}
