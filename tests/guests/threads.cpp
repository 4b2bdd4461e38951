#include <condition_variable>
#include <cstdio>
#include <future>
#include <stdexcept>
#include <thread>

thread_local int calls;

int main() {
    std::mutex lock;
    std::condition_variable changed;
    int value = 0;
    std::thread producer([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        std::lock_guard<std::mutex> held(lock);
        value = 41 + ++calls;
        changed.notify_one();
    });
    auto failing = std::async(std::launch::async, []() -> int { throw std::runtime_error("thrown"); });
    {
        std::unique_lock<std::mutex> held(lock);
        changed.wait_for(held, std::chrono::seconds(9), [&] { return value != 0; });
    }
    producer.join();
    try {
        failing.get();
    } catch (const std::exception &error) {
        std::printf("%d %d %s\n", value, calls, error.what());
    }
}
