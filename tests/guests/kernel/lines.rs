use std::collections::HashSet;

fn main() {
    let text = std::io::read_to_string(std::io::stdin()).unwrap();
    let words: HashSet<_> = text.split_whitespace().collect();
    std::fs::write("count", words.len().to_string()).unwrap();
    println!("{}", std::fs::read_to_string("input").unwrap());
}
