//! The steps that some version has added or changed.

use jit_program::Comparison;

use super::*;

/// # Safety
/// As for [`super::read`].
pub unsafe fn read(opcode: Type, state: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    type Reader = unsafe fn(Type, &ExprState, &ExprEvalStep) -> Option<Kind>;
    let readers: &[Reader] = &[
        #[cfg(since_pg16)]
        since_16,
        #[cfg(since_pg17)]
        since_17,
        #[cfg(not(since_pg18))]
        before_18,
        #[cfg(since_pg18)]
        since_18,
    ];
    // SAFETY: as the caller promises.
    readers.iter().find_map(|reader| unsafe { reader(opcode, state, op) })
}

#[cfg(since_pg16)]
unsafe fn since_16(opcode: Type, _: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    // SAFETY: see `read`.
    let presorted = |function: Address| unsafe {
        let check = op.d.agg_presorted_distinctcheck;
        Kind::SkipIfRepeated {
            function,
            call: Call::new((*check.pertrans).transfn_fcinfo),
            per_transition: check.pertrans.into(),
            to: target(check.jumpdistinct),
        }
    };
    Some(match opcode {
        EEOP_AGG_PRESORTED_DISTINCT_SINGLE => presorted(address!(ExecEvalPreOrderedDistinctSingle)),
        EEOP_AGG_PRESORTED_DISTINCT_MULTI => presorted(address!(ExecEvalPreOrderedDistinctMulti)),
        EEOP_JSON_CONSTRUCTOR => Kind::Helper(address!(ExecEvalJsonConstructor)),
        EEOP_IS_JSON => Kind::Helper(address!(ExecEvalJsonIsPredicate)),
        _ => return None,
    })
}

#[cfg(since_pg17)]
unsafe fn since_17(opcode: Type, _: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    Some(match opcode {
        EEOP_JSONEXPR_PATH => {
            // SAFETY: see `read`.
            let json = unsafe { &*op.d.jsonexpr.jsestate };
            let jumps = [json.jump_empty, json.jump_error, json.jump_eval_coercion, json.jump_end];
            let targets = jumps.into_iter().filter(|&to| to >= 0).map(target).collect();
            Kind::Dispatch { function: address!(ExecEvalJsonExprPath), targets }
        }
        EEOP_JSONEXPR_COERCION => Kind::Helper(address!(ExecEvalJsonCoercion)),
        EEOP_JSONEXPR_COERCION_FINISH => Kind::Helper(address!(ExecEvalJsonCoercionFinish)),
        EEOP_IOCOERCE_SAFE => Kind::Helper(address!(ExecEvalCoerceViaIOSafe)),
        EEOP_MERGE_SUPPORT_FUNC => Kind::Helper(address!(ExecEvalMergeSupportFunc)),
        _ => return None,
    })
}

#[cfg(not(since_pg18))]
unsafe fn before_18(opcode: Type, state: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    use pg_sys::RowCompareType::*;
    // Callers of projections and of aggregate transitions ignore the result.
    let for_effects = !state.resultslot.is_null() || state.expr.cast() == state.parent;
    Some(match opcode {
        EEOP_DONE if for_effects => Kind::Finish,
        EEOP_DONE => Kind::Return,
        // SAFETY: see `read`.
        EEOP_ROWCOMPARE_FINAL => Kind::RowOrder(match unsafe { op.d.rowcompare_final.rctype } {
            ROWCOMPARE_LT => Comparison::Lt,
            ROWCOMPARE_LE => Comparison::Le,
            ROWCOMPARE_GE => Comparison::Ge,
            ROWCOMPARE_GT => Comparison::Gt,
            _ => return None,
        }),
        _ => return None,
    })
}

#[cfg(since_pg18)]
unsafe fn since_18(opcode: Type, _: &ExprState, op: &ExprEvalStep) -> Option<Kind> {
    use pg_sys::CompareType::*;
    // SAFETY: see `read`.
    unsafe {
        let d = &op.d;
        let hash = |chained: bool, strict: bool| Kind::Hash {
            call: Call::new(d.hashdatum.fcinfo_data),
            previous: chained.then(|| Cell::nullable(d.hashdatum.iresult)),
            null: strict.then(|| target(d.hashdatum.jumpdone)),
        };
        Some(match opcode {
            EEOP_DONE_RETURN => Kind::Return,
            EEOP_DONE_NO_RETURN => Kind::Finish,
            EEOP_OLD_FETCHSOME => fetch(Slot::Old, op),
            EEOP_NEW_FETCHSOME => fetch(Slot::New, op),
            EEOP_OLD_VAR => column(Slot::Old, op),
            EEOP_NEW_VAR => column(Slot::New, op),
            EEOP_OLD_SYSVAR => Kind::SystemColumn { slot: Slot::Old },
            EEOP_NEW_SYSVAR => Kind::SystemColumn { slot: Slot::New },
            EEOP_ASSIGN_OLD_VAR => assign(Slot::Old, op),
            EEOP_ASSIGN_NEW_VAR => assign(Slot::New, op),
            EEOP_CASE_TESTVAL_EXT => SUPPLIED_CASE,
            EEOP_DOMAIN_TESTVAL_EXT => SUPPLIED_DOMAIN,
            EEOP_FUNCEXPR_STRICT_1 | EEOP_FUNCEXPR_STRICT_2 => {
                Kind::Call(Call::new(d.func.fcinfo_data))
            }
            EEOP_RETURNINGEXPR => Kind::Returning {
                absent: d.returningexpr.nullflag,
                done: target(d.returningexpr.jumpdone),
            },
            EEOP_ROWCOMPARE_FINAL => Kind::RowOrder(match d.rowcompare_final.cmptype {
                COMPARE_LT => Comparison::Lt,
                COMPARE_LE => Comparison::Le,
                COMPARE_GE => Comparison::Ge,
                COMPARE_GT => Comparison::Gt,
                _ => return None,
            }),
            EEOP_HASHDATUM_SET_INITVAL => {
                Kind::Literal(Some(Datum(d.hashdatum_initvalue.init_value.value())))
            }
            EEOP_HASHDATUM_FIRST => hash(false, false),
            EEOP_HASHDATUM_FIRST_STRICT => hash(false, true),
            EEOP_HASHDATUM_NEXT32 => hash(true, false),
            EEOP_HASHDATUM_NEXT32_STRICT => hash(true, true),
            EEOP_AGG_STRICT_INPUT_CHECK_ARGS_1 => strict_arguments(op),
            EEOP_PARAM_SET => Kind::Helper(address!(ExecEvalParamSet)),
            _ => return None,
        })
    }
}
