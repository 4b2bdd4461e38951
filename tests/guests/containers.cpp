#include <cstdio>
#include <map>

struct Stock {
    std::map<int, long> counts;
    void add(int item) { counts[item]++; }
};

Stock stock;

int main(int argc, char **) {
    for (int item = 0; item < 3; item++) stock.add(item);
    if (argc > 1)
        std::puts("unreached");
    std::printf("%ld\n", stock.counts[1]);
}
