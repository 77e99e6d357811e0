//! What a read-only statement may be. Whatever is not listed here is refused, also when it is new.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use tidegate_model::{Error, ErrorKind, StatementKind};
use tidegate_sql::QueryPlan;

use super::Stack;

/// The functions that give another value each time, and change nothing. `set_config` can do no more than `SET`.
const HARMLESS: [&str; 5] = ["random", "uuid", "gen_random_uuid", "clock_timestamp", "set_config"];

impl Stack<'_> {
    /// The arguments of an `EXECUTE` are worked out before any limit applies.
    pub fn objection_to_arguments(&self, plan: &QueryPlan) -> Option<Error> {
        let (guard, what) = (self.find(|_| true)?, unlisted(&plan.analyzed)?);
        Some(ErrorKind::PermissionDenied.error(format!("{guard} does not allow {what} in an argument of EXECUTE")))
    }

    pub fn read_only_objection(&self, kind: StatementKind, plan: Option<&QueryPlan>) -> Option<Error> {
        let guard = self.find(|guard| guard.read_only)?;
        let what = match kind {
            StatementKind::Select => {
                plan.map_or(Some("a query without a plan".into()), |plan| unlisted(&plan.analyzed))?
            }
            kind => kind.to_string().to_uppercase(),
        };
        let error = ErrorKind::ReadOnly.error(format!("cannot execute {what}: {guard} is read-only"));
        Some(error.with_hint("Only queries can run here."))
    }
}

/// The first part of the plan that is not known only to read.
fn unlisted(plan: &LogicalPlan) -> Option<String> {
    use LogicalPlan::*;
    let mut found = None;
    let walk = plan.apply_with_subqueries(|node| {
        match node {
            Projection(_) | Filter(_) | Window(_) | Aggregate(_) | Sort(_) | Join(_) | Union(_) | TableScan(_)
            | EmptyRelation(_) | Subquery(_) | SubqueryAlias(_) | Limit(_) | Values(_) | Distinct(_) | Unnest(_)
            | RecursiveQuery(_) => {}
            other => found = Some(other.display().to_string()),
        }
        let mut look = |part: &Expr| {
            if let Expr::ScalarFunction(call) = part
                && call.func.signature().volatility == Volatility::Volatile
                && !HARMLESS.contains(&call.name())
            {
                found = Some(format!("the function {}", call.name()));
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|root| root.apply(&mut look))
    });
    found.or(walk.err().map(|_| "a query that cannot be checked".into()))
}
