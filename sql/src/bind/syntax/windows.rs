//! Named windows, written out where they are used. DataFusion would ignore the `w` of `OVER (w ORDER BY …)`.

use datafusion::sql::sqlparser::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};
use tidegate_model::{ErrorKind, Result};

use crate::statement::identifier;

pub(super) fn inline(function: &mut ast::Function, definitions: &[NamedWindowDefinition]) -> Result<()> {
    let window = match function.over.take() {
        None => return Ok(()),
        Some(WindowType::NamedWindow(name)) => named(&name, definitions)?,
        Some(WindowType::WindowSpec(window)) => completed(window, definitions)?,
    };
    function.over = Some(WindowType::WindowSpec(window));
    Ok(())
}

pub(super) fn frame(function: &mut ast::Function) -> Option<&mut Option<ast::WindowFrame>> {
    if let Some(WindowType::WindowSpec(window)) = &mut function.over { Some(&mut window.window_frame) } else { None }
}

/// A definition may build on the ones before it.
fn named(name: &ast::Ident, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(position) = definitions.iter().position(|definition| identifier(&definition.0) == identifier(name)) else {
        return Err(ErrorKind::UndefinedObject.error(format!("window \"{}\" does not exist", identifier(name))));
    };
    match &definitions[position].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &definitions[..position]),
        NamedWindowExpr::WindowSpec(window) => completed(window.clone(), &definitions[..position]),
    }
}

fn completed(window: WindowSpec, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &window.window_name else { return Ok(window) };
    let base = named(name, definitions)?;
    let orders_twice = !base.order_by.is_empty() && !window.order_by.is_empty();
    if orders_twice || !window.partition_by.is_empty() || base.window_frame.is_some() {
        return Err(
            ErrorKind::InvalidStatement.error(format!("cannot override a clause of window \"{}\"", identifier(name)))
        );
    }
    Ok(WindowSpec { order_by: [base.order_by, window.order_by].concat(), window_frame: window.window_frame, ..base })
}
