// Usage: SessionTimer FORWARD_TYPE MODEL PRECISION_MODE
// Runs the model through MNN's Session API, as a worker of generator/benchmark/workers.py. Times are in microseconds.
//
//   Request            Reply
//   load_session       The time from reading the model to its first result
//   time_runs COUNT    The mean time of COUNT runs, with the inputs resident on the device
//   save_outputs FILE  The element count of each output. FILE receives the concatenated outputs as doubles
//   time_resize        The median times of a resize to a known shape, and of the run that follows it
#include <MNN/Interpreter.hpp>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <memory>
#include <random>
#include <string>

namespace {

constexpr int kResizeCount = 5;

using Clock = std::chrono::steady_clock;

double getElapsedMicroseconds(Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double computeMedian(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

void exitUnless(bool succeeded, const char* operation) {
    if (!succeeded) {
        std::printf("\n%s failed\n", operation);
        std::exit(1);
    }
}

class SessionModel {
public:
    SessionModel(const char* path, int forwardType, int precision)
        : mInterpreter(MNN::Interpreter::createFromFile(path)) {
        exitUnless(mInterpreter != nullptr, "createFromFile");
        mInterpreter->setSessionMode(MNN::Interpreter::Session_Release);
        MNN::BackendConfig backendConfig;
        backendConfig.precision = static_cast<MNN::BackendConfig::PrecisionMode>(precision);
        MNN::ScheduleConfig config;
        config.type = static_cast<MNNForwardType>(forwardType);
        config.backendConfig = &backendConfig;
        mSession = mInterpreter->createSession(config);
        exitUnless(mSession != nullptr, "createSession");
        uploadInputs();
    }

    double timeRuns(int runCount) {
        MNN::Tensor* output = mInterpreter->getSessionOutputAll(mSession).begin()->second;
        const auto start = Clock::now();
        for (int run = 0; run < runCount; ++run) {
            exitUnless(mInterpreter->runSession(mSession) == MNN::NO_ERROR, "runSession");
        }
        output->wait(MNN::Tensor::MAP_TENSOR_READ, true);
        return getElapsedMicroseconds(start) / runCount;
    }

    std::vector<double> saveOutputs(const std::string& path) {
        uploadInputs();
        timeRuns(1);
        std::ofstream file(path, std::ios::binary);
        std::vector<double> counts;
        for (const auto& [name, output] : mInterpreter->getSessionOutputAll(mSession)) {
            MNN::Tensor host(output, output->getDimensionType());
            output->copyToHostTensor(&host);
            std::vector<double> values(host.elementSize());
            for (size_t i = 0; i < values.size(); ++i) {
                values[i] = host.getType() == halide_type_of<float>() ? double{host.host<float>()[i]}
                            : host.getType().bits == 32               ? host.host<int32_t>()[i]
                                                                      : host.host<uint8_t>()[i];
            }
            file.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
            counts.push_back(values.size());
        }
        return counts;
    }

    // Alternates between the next larger batch and the model's own, and times the second.
    std::vector<double> timeResize() {
        std::vector<double> resizeTimes, runTimes;
        for (int resize = 0; resize < kResizeCount; ++resize) {
            growBatch(1);
            timeRuns(1);
            const auto start = Clock::now();
            growBatch(-1);
            resizeTimes.push_back(getElapsedMicroseconds(start));
            runTimes.push_back(timeRuns(1));
        }
        return {computeMedian(resizeTimes), computeMedian(runTimes)};
    }

private:
    void uploadInputs() {
        std::minstd_rand random;
        for (const auto& [name, input] : mInterpreter->getSessionInputAll(mSession)) {
            MNN::Tensor host(input, input->getDimensionType());
            for (int i = 0, count = host.elementSize(); i < count; ++i) {
                if (host.getType() == halide_type_of<float>()) {
                    host.host<float>()[i] = static_cast<float>(random() % 4001) / 1000 - 2;
                } else if (host.getType().bits == 32) {
                    host.host<int32_t>()[i] = random() >> 8 & 1;
                } else {
                    host.host<uint8_t>()[i] = random() >> 8 & 1;
                }
            }
            input->copyFromHostTensor(&host);
        }
    }

    void growBatch(int increment) {
        for (const auto& [name, input] : mInterpreter->getSessionInputAll(mSession)) {
            std::vector<int> shape = input->shape();
            shape.at(0) += increment;
            mInterpreter->resizeTensor(input, shape);
        }
        mInterpreter->resizeSession(mSession);
    }

    std::unique_ptr<MNN::Interpreter> mInterpreter;
    MNN::Session* mSession = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
    exitUnless(argc == 4, "parsing FORWARD_TYPE MODEL PRECISION_MODE");
    std::unique_ptr<SessionModel> model;
    for (std::string request, argument; std::getline(std::cin, request, ' ') && std::getline(std::cin, argument);) {
        std::vector<double> reply;
        if (request == "load_session") {
            const auto start = Clock::now();
            model = std::make_unique<SessionModel>(argv[2], std::stoi(argv[1]), std::stoi(argv[3]));
            model->timeRuns(1);
            reply = {getElapsedMicroseconds(start)};
        } else if (request == "time_runs") {
            reply = {model->timeRuns(std::stoi(argument))};
        } else if (request == "save_outputs") {
            reply = model->saveOutputs(argument);
        } else {
            exitUnless(request == "time_resize", request.c_str());
            reply = model->timeResize();
        }
        std::printf("\nreply");
        for (const double number : reply) {
            std::printf(" %.3f", number);
        }
        std::printf("\n");
        std::fflush(stdout);
    }
}
