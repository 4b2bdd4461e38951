/* Two owners drop their references at once, and the count can miss one.
 *
 * pattern: RWW
 * location: texture.references
 * failure: assert
 * mended by: atomics
 */
#include <atomic>
#include <cassert>
#include <cstdio>
#include <thread>

struct Texture {
    int width = 64;
#ifdef MENDED
    std::atomic<int> references{2};
#else
    int references = 2;
#endif

    void release() {
#ifdef MENDED
        references.fetch_sub(1);
#else
        int held = references; /* 1: read */
        references = held - 1; /* 2: write, 3: write */
#endif
    }
};

Texture texture;

int main() {
    std::thread renderer(&Texture::release, &texture);
    std::thread loader(&Texture::release, &texture);
    renderer.join();
    loader.join();
    assert(texture.references == 0);
    std::puts("released");
}
