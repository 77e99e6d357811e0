//! A tree of range cuts, which gives each row a cell, and the grouping of cells into row groups and files.
//!
//! A cut sends NULL and the values below its threshold to the left. Cells are numbered from left to right.
//!
//! Blocks are cut where the tree is shallowest, so that they are subtrees, whose bounds are tight. That goes by the rows
//! that each cell really has, so one tree serves a large partition and a small batch of new rows alike.

use std::ops::Range;

/// The smallest file and row group, as shares of the size that they aim for. None is then over twice that.
pub(crate) const LEAST_FILE: f64 = 0.85;
pub(crate) const LEAST_GROUP: f64 = 0.7;

/// A sort's file grows to this share of its size before the rows of one value are split over two.
pub(crate) const LONGEST_FILE: f64 = 1.75;

/// Where a sort's row group of about `length` rows ends: at the nearest of the `changes` of its first column, if one is near.
pub(crate) fn snapped(length: usize, changes: impl IntoIterator<Item = usize>) -> usize {
    let near = changes.into_iter().filter(|change| *change > 0 && change.abs_diff(length) <= length.div_ceil(2));
    near.min_by_key(|change| change.abs_diff(length)).unwrap_or(length)
}

/// In preorder: a column and a threshold, or None for a cell.
pub(crate) type Cuts<T> = Vec<Option<(usize, T)>>;

#[derive(Debug, Clone)]
enum Node<T> {
    /// Its left child comes next.
    Cut {
        column: usize,
        at: T,
        right: usize,
    },
    Cell(u32),
}

#[derive(Debug, Clone)]
pub(crate) struct Cells<T> {
    nodes: Vec<Node<T>>,
    /// For each cell, the depth of the cut that parts it from the one before.
    depths: Vec<usize>,
}

/// The rows that a file and a row group aim for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BlockRows {
    pub file: f64,
    pub group: f64,
}

/// A file's cells, by row group. One that no cut could bring down to size is large, and is to be split by size alone.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PlannedFile {
    pub groups: Vec<Range<usize>>,
    pub is_large: bool,
}

impl<T> Cells<T> {
    /// None unless the cuts are one whole tree.
    pub fn new(cuts: Cuts<T>) -> Option<Self> {
        let (mut nodes, mut depths, mut open) = (Vec::new(), vec![0], Vec::new());
        let (mut depth, mut is_whole) = (0, false);
        for cut in cuts {
            if is_whole {
                return None;
            }
            if let Some((column, at)) = cut {
                open.push((nodes.len(), depth));
                nodes.push(Node::Cut { column, at, right: 0 });
                depth += 1;
                continue;
            }
            nodes.push(Node::Cell(depths.len() as u32 - 1));
            let next = nodes.len();
            match open.pop() {
                Some((parent, parent_depth)) if let Node::Cut { right, .. } = &mut nodes[parent] => {
                    (*right, depth) = (next, parent_depth + 1);
                    depths.push(parent_depth);
                }
                _ => is_whole = true,
            }
        }
        is_whole.then_some(Self { nodes, depths })
    }

    pub fn count(&self) -> usize {
        self.depths.len()
    }

    /// `is_below` compares one of the row's columns with a threshold.
    pub fn find(&self, is_below: impl Fn(usize, &T) -> bool) -> u32 {
        let mut node = 0;
        loop {
            match &self.nodes[node] {
                Node::Cell(cell) => return *cell,
                Node::Cut { column, at, right } => node = if is_below(*column, at) { node + 1 } else { *right },
            }
        }
    }

    /// `rows` has the count of each cell.
    pub fn plan(&self, rows: &[u64], goal: BlockRows) -> Vec<PlannedFile> {
        let mut before = vec![0.0];
        rows.iter().for_each(|count| before.push(before[before.len() - 1] + *count as f64));
        let file = |cells: Range<usize>| PlannedFile {
            is_large: before[cells.end] - before[cells.start] > goal.file * 1.85,
            groups: self.split(cells, &before, goal.group * LEAST_GROUP),
        };
        self.split(0..rows.len(), &before, goal.file * LEAST_FILE).into_iter().map(file).collect()
    }

    fn split(&self, cells: Range<usize>, before: &[f64], least: f64) -> Vec<Range<usize>> {
        let (mut pieces, mut pending) = (Vec::new(), vec![cells]);
        while let Some(Range { start, end }) = pending.pop() {
            let leaves_enough =
                |at: &usize| (before[*at] - before[start]).min(before[end] - before[*at]) >= least.max(1.0);
            match (start + 1..end).filter(leaves_enough).min_by_key(|at| self.depths[*at]) {
                Some(at) => pending.extend([at..end, start..at]),
                None => pieces.push(start..end),
            }
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four cells: below and from 10 in column 0, each parted at 5 in column 1.
    fn quarters() -> Cells<i32> {
        Cells::new(vec![Some((0, 10)), Some((1, 5)), None, None, Some((1, 5)), None, None]).unwrap()
    }

    #[test]
    fn a_threshold_belongs_to_the_right() {
        let cell = |row: [i32; 2]| quarters().find(|column, at| row[column] < *at);
        assert_eq!([[9, 4], [9, 5], [10, 4], [10, 5]].map(cell), [0, 1, 2, 3]);
    }

    #[test]
    fn a_broken_tree_is_refused() {
        for cuts in [vec![], vec![Some((0, 1)), None], vec![None, None]] {
            assert!(Cells::new(cuts).is_none());
        }
    }

    #[test]
    fn blocks_are_the_largest_subtrees_that_fit_whatever_the_number_of_rows() {
        let plan = |rows: [u64; 4]| {
            let files = quarters().plan(&rows, BlockRows { file: 100.0, group: 50.0 });
            format!("{:?}", files.iter().map(|file| &file.groups).collect::<Vec<_>>())
        };
        assert_eq!(plan([50; 4]), "[[0..1, 1..2], [2..3, 3..4]]");
        assert_eq!(plan([20; 4]), "[[0..2, 2..4]]");
        assert_eq!(plan([100; 4]), "[[0..1], [1..2], [2..3], [3..4]]");
        assert_eq!(plan([0, 10, 100, 100]), "[[0..3], [3..4]]");
    }
}
