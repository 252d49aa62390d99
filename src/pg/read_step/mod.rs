//! Reads an `ExprEvalStep`. Here are the steps that every version has in the same form.

mod versioned;

use jit_program::{Address, Datum, Field};
use pgrx::pg_sys::ExprEvalOp::*;
use pgrx::pg_sys::{self, ExprEvalStep, ExprState};

use super::aggregate;
use super::cell::Cell;
use super::function::Call;
use super::raw::{self, address};
use super::slot::SlotType;
use super::step::{Condition, Kind, Membership, Operand, Slot, Step, Target, Transition};
use super::subplan::HashedSubplan;

/// `None` for an opcode that the headers we were built with do not have.
///
/// # Safety
/// `step` belongs to `state`, which is ready to run and outlives the result.
pub unsafe fn read(state: *mut ExprState, step: *mut ExprEvalStep) -> Option<Step> {
    // SAFETY: the opcode says which member of the union is in use, and each reader below goes by
    // it. Whatever a step points to lives as long as the expression.
    unsafe {
        let opcode = raw::ExecEvalStepOp(state, step);
        let (state, op) = (&*state, &*step);
        let kind = versioned::read(opcode, state, op)
            .or_else(|| values(opcode, state, op))
            .or_else(|| calls(opcode, op))
            .or_else(|| logic(opcode, op))
            .or_else(|| aggregates(opcode, state, op))
            .or_else(|| helper(opcode, op).map(Kind::Helper))?;
        Some(Step { address: step.into(), result: Cell::new(op.resvalue, op.resnull), kind })
    }
}

fn target(index: i32) -> Target {
    index as Target
}

unsafe fn values(opcode: Type, state: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    // SAFETY: see `read`.
    unsafe {
        let d = &op.d;
        Some(match opcode {
            EEOP_INNER_FETCHSOME => fetch(Slot::Inner, op),
            EEOP_OUTER_FETCHSOME => fetch(Slot::Outer, op),
            EEOP_SCAN_FETCHSOME => fetch(Slot::Scan, op),
            EEOP_INNER_VAR => column(Slot::Inner, op),
            EEOP_OUTER_VAR => column(Slot::Outer, op),
            EEOP_SCAN_VAR => column(Slot::Scan, op),
            EEOP_INNER_SYSVAR => Kind::SystemColumn { slot: Slot::Inner },
            EEOP_OUTER_SYSVAR => Kind::SystemColumn { slot: Slot::Outer },
            EEOP_SCAN_SYSVAR => Kind::SystemColumn { slot: Slot::Scan },
            EEOP_ASSIGN_INNER_VAR => assign(Slot::Inner, op),
            EEOP_ASSIGN_OUTER_VAR => assign(Slot::Outer, op),
            EEOP_ASSIGN_SCAN_VAR => assign(Slot::Scan, op),
            EEOP_ASSIGN_TMP | EEOP_ASSIGN_TMP_MAKE_RO => Kind::AssignResult {
                output: d.assign_tmp.resultnum as usize,
                read_only: opcode == EEOP_ASSIGN_TMP_MAKE_RO,
            },
            EEOP_CONST => {
                Kind::Literal((!d.constval.isnull).then(|| Datum(d.constval.value.value())))
            }
            EEOP_PARAM_EXEC => Kind::PlanParameter(d.param.paramid as usize),
            EEOP_PARAM_EXTERN => fixed_parameter(state, op)
                .unwrap_or_else(|| Kind::Helper(address!(ExecEvalParamExtern))),
            // Before 18, a null pointer marks a value that the caller supplies.
            EEOP_CASE_TESTVAL if d.casetest.value.is_null() => SUPPLIED_CASE,
            EEOP_DOMAIN_TESTVAL if d.casetest.value.is_null() => SUPPLIED_DOMAIN,
            EEOP_CASE_TESTVAL | EEOP_DOMAIN_TESTVAL => Kind::Copy {
                from: Cell::new(d.casetest.value, d.casetest.isnull),
                read_only: false,
            },
            EEOP_MAKE_READONLY => Kind::Copy {
                from: Cell::new(d.make_readonly.value, d.make_readonly.isnull),
                read_only: true,
            },
            _ => return None,
        })
    }
}

const SUPPLIED_CASE: Kind = Kind::Supplied { value: Field::CaseValue, null: Field::CaseNull };
const SUPPLIED_DOMAIN: Kind = Kind::Supplied { value: Field::DomainValue, null: Field::DomainNull };

unsafe fn fetch(slot: Slot, op: &ExprEvalStep) -> Kind {
    // SAFETY: see `read`. A fixed slot has a descriptor.
    unsafe {
        let fetch = op.d.fetch;
        let (count, ty) = (
            fetch.last_var as usize,
            SlotType::new(fetch.known_desc, fetch.fixed.then_some(fetch.kind)),
        );
        Kind::Fetch { slot, count, stored: ty.stored(count) }
    }
}

unsafe fn column(slot: Slot, op: &ExprEvalStep) -> Kind {
    // SAFETY: see `read`.
    let var = unsafe { op.d.var };
    Kind::Column { slot, index: var.attnum as usize, expected: var.vartype }
}

unsafe fn assign(slot: Slot, op: &ExprEvalStep) -> Kind {
    // SAFETY: see `read`.
    let assign = unsafe { op.d.assign_var };
    Kind::AssignColumn { slot, index: assign.attnum as usize, output: assign.resultnum as usize }
}

/// A statement's parameter does not change while it runs, unless a hook supplies it.
unsafe fn fixed_parameter(state: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    // SAFETY: see `read`. An expression that is offered to a provider has a parent, and a list
    // without a hook holds `numParams` values.
    unsafe {
        let list = (*(*state.parent).state).es_param_list_info.as_ref()?;
        let wanted = op.d.param;
        if list.paramFetch.is_some() || !(1..=list.numParams).contains(&wanted.paramid) {
            return None;
        }
        let given = &*list.params.as_ptr().add(wanted.paramid as usize - 1);
        (given.ptype == wanted.paramtype)
            .then(|| Kind::Literal((!given.isnull).then(|| Datum(given.value.value()))))
    }
}

unsafe fn calls(opcode: Type, op: &ExprEvalStep) -> Option<Kind> {
    // SAFETY: see `read`.
    unsafe {
        let d = &op.d;
        let call = || Call::new(d.func.fcinfo_data);
        Some(match opcode {
            EEOP_FUNCEXPR | EEOP_FUNCEXPR_STRICT => Kind::Call(call()),
            EEOP_DISTINCT => Kind::Distinct { call: call(), negate: false },
            EEOP_NOT_DISTINCT => Kind::Distinct { call: call(), negate: true },
            EEOP_NULLIF => Kind::NullIf { call: call(), read_only: d.func.make_ro },
            EEOP_IOCOERCE => Kind::CoerceViaText {
                output: Call::new(d.iocoerce.fcinfo_data_out),
                input: Call::new(d.iocoerce.fcinfo_data_in),
            },
            EEOP_ROWCOMPARE_STEP => Kind::CompareRows {
                call: Call::new(d.rowcompare_step.fcinfo_data),
                null: target(d.rowcompare_step.jumpnull),
                decided: target(d.rowcompare_step.jumpdone),
            },
            EEOP_SCALARARRAYOP => Kind::Membership(Membership {
                call: Call::new(d.scalararrayop.fcinfo_data),
                function: address!(ExecEvalScalarArrayOp),
                negated: !d.scalararrayop.useOr,
                hashed: false,
            }),
            EEOP_HASHED_SCALARARRAYOP => Kind::Membership(Membership {
                call: Call::new(d.hashedscalararrayop.fcinfo_data),
                function: address!(ExecEvalHashedScalarArrayOp),
                negated: !d.hashedscalararrayop.inclause,
                hashed: true,
            }),
            EEOP_WHOLEROW => Kind::SlotHelper(address!(ExecEvalWholeRowVar)),
            EEOP_SUBPLAN => subplan(d.subplan.sstate),
            EEOP_SBSREF_SUBSCRIPTS => Kind::Subscripts {
                function: Address::from(d.sbsref_subscript.subscriptfunc? as *const ()),
                null: target(d.sbsref_subscript.jumpdone),
            },
            _ => return None,
        })
    }
}

unsafe fn logic(opcode: Type, op: &ExprEvalStep) -> Option<Kind> {
    // SAFETY: see `read`. Of `any_null`, only the flag exists.
    unsafe {
        let d = &op.d;
        let logic = |deciding: bool, operand: Operand| Kind::Logic {
            deciding,
            operand,
            any_null: Cell::new(std::ptr::null_mut(), d.boolexpr.anynull),
            done: target(d.boolexpr.jumpdone),
        };
        let jump = |condition: Condition| Kind::Jump { condition, to: target(d.jump.jumpdone) };
        Some(match opcode {
            EEOP_BOOL_AND_STEP_FIRST => logic(false, Operand::First),
            EEOP_BOOL_AND_STEP => logic(false, Operand::Middle),
            EEOP_BOOL_AND_STEP_LAST => logic(false, Operand::Last),
            EEOP_BOOL_OR_STEP_FIRST => logic(true, Operand::First),
            EEOP_BOOL_OR_STEP => logic(true, Operand::Middle),
            EEOP_BOOL_OR_STEP_LAST => logic(true, Operand::Last),
            EEOP_BOOL_NOT_STEP => Kind::Not,
            EEOP_QUAL => Kind::Qual { failed: target(d.qualexpr.jumpdone) },
            EEOP_JUMP => jump(Condition::Always),
            EEOP_JUMP_IF_NULL => jump(Condition::Null),
            EEOP_JUMP_IF_NOT_NULL => jump(Condition::NotNull),
            EEOP_JUMP_IF_NOT_TRUE => jump(Condition::NotTrue),
            EEOP_NULLTEST_ISNULL => Kind::IsNull { negate: false },
            EEOP_NULLTEST_ISNOTNULL => Kind::IsNull { negate: true },
            EEOP_BOOLTEST_IS_TRUE => Kind::Is { expected: true, negate: false },
            EEOP_BOOLTEST_IS_NOT_TRUE => Kind::Is { expected: true, negate: true },
            EEOP_BOOLTEST_IS_FALSE => Kind::Is { expected: false, negate: false },
            EEOP_BOOLTEST_IS_NOT_FALSE => Kind::Is { expected: false, negate: true },
            _ => return None,
        })
    }
}

unsafe fn aggregates(opcode: Type, state: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    // SAFETY: see `read`. Of the cells in `nulls`, only the flags are used.
    unsafe {
        let d = &op.d;
        let transition = |by_value: bool, starts_from_input: bool| {
            Kind::Transition(Transition {
                call: Call::new((*d.agg_trans.pertrans).transfn_fcinfo),
                per_transition: d.agg_trans.pertrans.into(),
                context: d.agg_trans.aggcontext.into(),
                set: d.agg_trans.setno as usize,
                groups: d.agg_trans.setoff as usize,
                index: d.agg_trans.transno as usize,
                by_value,
                starts_from_input,
                node: state.parent.cast(),
            })
        };
        Some(match opcode {
            EEOP_AGG_ORDERED_TRANS_DATUM => Kind::SortInput {
                function: address!(ExecEvalAggOrderedTransDatum),
                distinct: aggregate::distinct_input(&*d.agg_trans.pertrans)
                    .map(|(_, storage)| (storage, d.agg_trans.aggcontext.into())),
            },
            EEOP_AGG_ORDERED_TRANS_TUPLE => Kind::Helper(address!(ExecEvalAggOrderedTransTuple)),
            EEOP_AGGREF => Kind::AggregateResult(d.aggref.aggno as usize),
            EEOP_WINDOW_FUNC => Kind::WindowResult(d.window_func.wfstate.into()),
            EEOP_AGG_STRICT_DESERIALIZE | EEOP_AGG_DESERIALIZE => Kind::Deserialize {
                call: Call::new(d.agg_deserialize.fcinfo_data),
                null: (opcode == EEOP_AGG_STRICT_DESERIALIZE)
                    .then(|| target(d.agg_deserialize.jumpnull)),
            },
            EEOP_AGG_STRICT_INPUT_CHECK_ARGS => strict_arguments(op),
            EEOP_AGG_STRICT_INPUT_CHECK_NULLS => {
                let check = d.agg_strict_input_check;
                let flag = |index: usize| Cell::new(std::ptr::null_mut(), check.nulls.add(index));
                let cells = (0..check.nargs as usize).map(flag).collect();
                Kind::SkipIfAnyNull { cells, to: target(check.jumpnull) }
            }
            EEOP_AGG_PLAIN_PERGROUP_NULLCHECK => Kind::SkipIfSpilled {
                groups: d.agg_plain_pergroup_nullcheck.setoff as usize,
                to: target(d.agg_plain_pergroup_nullcheck.jumpnull),
            },
            EEOP_AGG_PLAIN_TRANS_INIT_STRICT_BYVAL => transition(true, true),
            EEOP_AGG_PLAIN_TRANS_STRICT_BYVAL | EEOP_AGG_PLAIN_TRANS_BYVAL => {
                transition(true, false)
            }
            EEOP_AGG_PLAIN_TRANS_INIT_STRICT_BYREF => transition(false, true),
            EEOP_AGG_PLAIN_TRANS_STRICT_BYREF | EEOP_AGG_PLAIN_TRANS_BYREF => {
                transition(false, false)
            }
            _ => return None,
        })
    }
}

unsafe fn strict_arguments(op: &ExprEvalStep) -> Kind {
    // SAFETY: see `read`.
    unsafe {
        let check = op.d.agg_strict_input_check;
        let cells = (0..check.nargs as usize).map(|index| Cell::nullable(check.args.add(index)));
        Kind::SkipIfAnyNull { cells: cells.collect(), to: target(check.jumpnull) }
    }
}

/// The steps that the interpreter, too, hands to a function.
unsafe fn helper(opcode: Type, op: &ExprEvalStep) -> Option<Address> {
    Some(match opcode {
        // SAFETY: see `read`.
        EEOP_PARAM_CALLBACK => unsafe { Address::from(op.d.cparam.paramfunc? as *const ()) },
        // SAFETY: see `read`.
        EEOP_SBSREF_FETCH if unsafe { jit_fetches_from_jsonb(op.d.sbsref.subscriptfunc) } => {
            address!(jit_fetch_from_jsonb)
        }
        // SAFETY: see `read`.
        EEOP_SBSREF_FETCH if unsafe { jit_fetches_from_array(op.d.sbsref.subscriptfunc) } => {
            address!(jit_fetch_from_array)
        }
        // SAFETY: see `read`.
        EEOP_SBSREF_OLD | EEOP_SBSREF_ASSIGN | EEOP_SBSREF_FETCH => unsafe {
            Address::from(op.d.sbsref.subscriptfunc? as *const ())
        },
        EEOP_FUNCEXPR_FUSAGE => address!(ExecEvalFuncExprFusage),
        EEOP_FUNCEXPR_STRICT_FUSAGE => address!(ExecEvalFuncExprStrictFusage),
        EEOP_NULLTEST_ROWISNULL => address!(ExecEvalRowNull),
        EEOP_NULLTEST_ROWISNOTNULL => address!(ExecEvalRowNotNull),
        EEOP_SQLVALUEFUNCTION => address!(ExecEvalSQLValueFunction),
        EEOP_CURRENTOFEXPR => address!(ExecEvalCurrentOfExpr),
        EEOP_NEXTVALUEEXPR => address!(ExecEvalNextValueExpr),
        EEOP_ARRAYEXPR => address!(ExecEvalArrayExpr),
        EEOP_ARRAYCOERCE => address!(ExecEvalArrayCoerce),
        EEOP_ROW => address!(ExecEvalRow),
        EEOP_MINMAX => address!(ExecEvalMinMax),
        EEOP_FIELDSELECT => address!(ExecEvalFieldSelect),
        EEOP_FIELDSTORE_DEFORM => address!(ExecEvalFieldStoreDeForm),
        EEOP_FIELDSTORE_FORM => address!(ExecEvalFieldStoreForm),
        EEOP_DOMAIN_NOTNULL => address!(ExecEvalConstraintNotNull),
        EEOP_DOMAIN_CHECK => address!(ExecEvalConstraintCheck),
        EEOP_CONVERT_ROWTYPE => address!(ExecEvalConvertRowtype),
        EEOP_XMLEXPR => address!(ExecEvalXmlExpr),
        EEOP_GROUPING_FUNC => address!(ExecEvalGroupingFunc),
        _ => return None,
    })
}

unsafe fn subplan(state: *mut pg_sys::SubPlanState) -> Kind {
    let function = address!(ExecEvalSubPlan);
    // SAFETY: the subplan's own expressions are ready before the one that it is a step of.
    let on_column = || unsafe {
        let subplan = HashedSubplan::new(state)?;
        let left = &raw mut (*(*state).projLeft).pi_state;
        let steps = (0..(*left).steps_len as usize)
            .map(|index| Some(read(left, (*left).steps.add(index))?.kind));
        match steps.collect::<Option<Vec<_>>>()?[..] {
            [Kind::Fetch { .. }, Kind::AssignColumn { slot, index, .. }, _]
            | [Kind::AssignColumn { slot, index, .. }, _] => {
                Some(Kind::HashedSubplan { function, subplan, slot, index })
            }
            _ => None,
        }
    };
    on_column().unwrap_or(Kind::SlotHelper(function))
}

unsafe extern "C-unwind" {
    fn jit_fetches_from_array(function: pg_sys::ExecEvalSubroutine) -> bool;
    fn jit_fetches_from_jsonb(function: pg_sys::ExecEvalSubroutine) -> bool;
}
