/* A button tests for a listener and then calls it, while another thread takes it away.
 *
 * pattern: RWR
 * location: button.listener
 * failure: crash
 * mended by: mutex
 */
#include <cstdio>
#include <mutex>
#include <thread>

struct Listener {
    int clicks = 0;
    virtual void clicked() { clicks++; }
};

struct Button {
    int id = 1;
    Listener *listener = nullptr;
#ifdef MENDED
    std::mutex mutex;
#endif

    void click() {
#ifdef MENDED
        std::lock_guard<std::mutex> guard(mutex);
#endif
        if (listener != nullptr) /* 1: read */
            listener->clicked(); /* 3: read */
    }

    void disconnect() {
#ifdef MENDED
        std::lock_guard<std::mutex> guard(mutex);
#endif
        listener = nullptr; /* 2: write */
    }
};

Listener counter;
Button button;

int main() {
    button.listener = &counter;
    std::thread user([] { button.click(); });
    std::thread closer([] { button.disconnect(); });
    user.join();
    closer.join();
    std::puts("disconnected");
}
