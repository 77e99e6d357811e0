//! Text in aligned columns.

#[derive(Debug, Clone, Copy)]
pub enum Heading {
    Left(&'static str),
    Right(&'static str),
}

pub fn render<const N: usize>(headings: [Heading; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let titles = headings.map(|(Heading::Left(title) | Heading::Right(title))| title.to_owned());
    let on_one_line = |row: [String; N]| row.map(|cell| cell.replace('\n', "; "));
    let rows: Vec<[String; N]> = std::iter::once(titles).chain(rows).map(on_one_line).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(headings).zip(widths).map(|((cell, heading), width)| {
            let gap = " ".repeat(width - cell.chars().count());
            match heading {
                Heading::Left(_) => format!("{cell}{gap}"),
                Heading::Right(_) => format!("{gap}{cell}"),
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
