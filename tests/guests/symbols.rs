#[inline(never)]
fn total(values: &[u32]) -> u32 {
    values.iter().sum()
}

fn main() {
    let values: Vec<u32> = (0..10).collect();
    println!("{}", total(&values));
}
