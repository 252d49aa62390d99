//! From the text of a statement to its plans, and to an executor for each. Needs pgrx's guard.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::time::{Duration, Instant};

use pgrx::pg_sys::{self, NodeTag, Oid, ParamListInfo, QueryDesc, RawStmt};
use pgrx::{PgList, PgRelation, PgSqlErrorCode, ereport};

use super::context::ONLY_SHOWN;
use super::{raw, session};

/// A `SELECT`, `INSERT`, `UPDATE`, `DELETE` or `MERGE`, as the parser has left it.
pub struct Statement {
    parsed: *mut RawStmt,
    text: *const c_char,
    /// Those of its parameters that a `PREPARE` has declared.
    types: Vec<Oid>,
    /// Those of an `EXECUTE`.
    values: ParamListInfo,
    /// That of a materialised view, whose functions must not get the caller's privileges.
    owner: Option<Oid>,
}

// SAFETY, for this file: these are the server's own sequences for EXPLAIN and EXECUTE, in the
// calling function's memory context and under its snapshot. Each node is cast by its tag. The private
// unsafe functions take what the parser or the planner has made.
impl Statement {
    /// That of the text, or the one behind a `PREPARE`, an `EXECUTE`, a `CREATE TABLE AS` or a `REFRESH`.
    /// In a read-only transaction, `must_only_read` has the server refuse all that write.
    pub fn parse(text: &CStr, must_only_read: bool) -> Self {
        // SAFETY: see above.
        unsafe {
            let text = pg_sys::pstrdup(text.as_ptr());
            let statements = PgList::<RawStmt>::from_pg(pg_sys::pg_parse_query(text));
            let parsed = statements.head().filter(|_| statements.len() == 1).unwrap_or_else(refuse);
            let node = (*parsed).stmt;
            if must_only_read
                && (pg_sys::GetCommandLogLevel(node) != pg_sys::LogStmtLevel::LOGSTMT_ALL
                    || first_select(node).is_some_and(|select| !select.intoClause.is_null()))
            {
                refuse_write(node);
            }
            Self { parsed, text, types: Vec::new(), values: ptr::null_mut(), owner: None }
                .unwrapped()
        }
    }

    unsafe fn unwrapped(self) -> Self {
        // SAFETY: see above.
        unsafe {
            let node = (*self.parsed).stmt;
            match (*node).type_ {
                NodeTag::T_CreateTableAsStmt => {
                    (*self.parsed).stmt = (*node.cast::<pg_sys::CreateTableAsStmt>()).query;
                    self.unwrapped()
                }
                NodeTag::T_RefreshMatViewStmt => {
                    Self::of_view((*node.cast::<pg_sys::RefreshMatViewStmt>()).relation)
                }
                NodeTag::T_PrepareStmt => {
                    let pg_sys::PrepareStmt { query, argtypes, .. } = *node.cast();
                    (*self.parsed).stmt = query;
                    let types = PgList::from_pg(argtypes)
                        .iter_ptr()
                        .map(|name| pg_sys::typenameTypeId(ptr::null_mut(), name))
                        .collect();
                    Self { types, ..self }.checked()
                }
                NodeTag::T_ExecuteStmt => Self::prepared(&*node.cast(), self.text).checked(),
                _ => self.checked(),
            }
        }
    }

    unsafe fn checked(self) -> Self {
        use NodeTag::*;
        // SAFETY: see above.
        unsafe {
            let node = self.parsed.as_ref().unwrap_or_else(refuse).stmt;
            match (*node).type_ {
                T_InsertStmt | T_UpdateStmt | T_DeleteStmt | T_MergeStmt => {}
                _ => first_select(node).unwrap_or_else(refuse).intoClause = ptr::null_mut(),
            }
        }
        self
    }

    /// Only for a role that may refresh it.
    unsafe fn of_view(name: *mut pg_sys::RangeVar) -> Self {
        // SAFETY: see above. The lock keeps the view as it is.
        unsafe {
            let (lock, check) = (pg_sys::AccessShareLock as i32, raw::may_refresh as _);
            let view =
                pg_sys::RangeVarGetRelidExtended(name, lock, 0, Some(check), ptr::null_mut());
            let class = *PgRelation::open(view).rd_rel;
            if class.relkind as u8 != pg_sys::RELKIND_MATVIEW {
                return refuse();
            }
            // Its names are written for the search path under which they will be read.
            let definition = session::as_owner(class.relowner, || {
                pgrx::direct_function_call_as_datum(pg_sys::pg_get_viewdef, &[Some(view.into())])
            });
            let text = pg_sys::text_to_cstring(definition.unwrap_or_else(refuse).cast_mut_ptr());
            Self { owner: Some(class.relowner), ..Self::parse(CStr::from_ptr(text), false) }
        }
    }

    unsafe fn prepared(execute: &pg_sys::ExecuteStmt, text: *const c_char) -> Self {
        // SAFETY: see above. The list has room for as many values as there are types.
        unsafe {
            let source = &*(*pg_sys::FetchPreparedStatement(execute.name, true)).plansource;
            // An argument may call a function that deallocates the statement.
            let parsed = pg_sys::copyObjectImpl(source.raw_parse_tree.cast()).cast();
            let own_text = pg_sys::pstrdup(source.query_string);
            let types = Vec::from_iter(
                (0..source.num_params as usize).map(|at| *source.param_types.add(at)),
            );
            let arguments = PgList::<pg_sys::Node>::from_pg(execute.params);
            if arguments.len() != types.len() {
                ereport!(
                    ERROR,
                    PgSqlErrorCode::ERRCODE_SYNTAX_ERROR,
                    format!("the prepared statement takes {} parameters", types.len())
                );
            }
            let values = pg_sys::makeParamList(types.len() as i32);
            for (index, (argument, &ptype)) in arguments.iter_ptr().zip(&types).enumerate() {
                let pg_sys::Const { constvalue: value, constisnull: isnull, .. } =
                    *evaluate(argument, ptype, text);
                let pflags = pg_sys::PARAM_FLAG_CONST as u16;
                (*values).params.as_mut_ptr().add(index).write(pg_sys::ParamExternData {
                    value,
                    isnull,
                    pflags,
                    ptype,
                });
            }
            Self { parsed, text: own_text, types, values, owner: None }
        }
    }

    /// Several if rules make them. `$1` without a value gets its type from its place, and then the
    /// second result is true.
    fn plans(&self) -> (Vec<*mut pg_sys::PlannedStmt>, bool) {
        // SAFETY: see above.
        unsafe {
            // The parser may enlarge it.
            let mut types = pg_sys::palloc(size_of_val(&self.types[..])).cast::<Oid>();
            types.copy_from(self.types.as_ptr(), self.types.len());
            let mut count = self.types.len() as i32;
            let parsed = pg_sys::copyObjectImpl(self.parsed.cast()).cast();
            let queries = pg_sys::pg_analyze_and_rewrite_varparams(
                parsed,
                self.text,
                &mut types,
                &mut count,
                ptr::null_mut(),
            );
            let plan = || {
                let queries = PgList::<pg_sys::Query>::from_pg(queries);
                let plain = queries
                    .iter_ptr()
                    .filter(|&it| (*it).commandType != pg_sys::CmdType::CMD_UTILITY);
                let parallel = pg_sys::CURSOR_OPT_PARALLEL_OK as i32;
                plain
                    .map(|query| pg_sys::pg_plan_query(query, self.text, parallel, self.values))
                    .collect()
            };
            // An executor of version 15 always asks for the values by which it can prune.
            let lacks_values = count > 0 && self.values.is_null();
            if cfg!(not(since_pg16)) && lacks_values {
                (session::with_setting(c"enable_partition_pruning", c"off", plan), true)
            } else {
                (plan(), lacks_values)
            }
        }
    }

    unsafe fn execute(
        &self,
        plan: *mut pg_sys::PlannedStmt,
        receiver: *mut pg_sys::DestReceiver,
        flags: u32,
        work: impl FnOnce(*mut QueryDesc),
    ) {
        // SAFETY: see above.
        unsafe {
            let snapshot = pg_sys::GetActiveSnapshot();
            let description = pg_sys::CreateQueryDesc(
                plan,
                self.text,
                snapshot,
                ptr::null_mut(),
                receiver,
                self.values,
                ptr::null_mut(),
                0,
            );
            pg_sys::ExecutorStart(description, flags as i32);
            work(description);
            pg_sys::ExecutorEnd(description);
            pg_sys::FreeQueryDesc(description);
        }
    }

    /// Checks privileges and offers every expression to the provider, whatever the statement's
    /// cost, but runs nothing. `started` is given the root of each executor that is up.
    pub fn start_and_end(&self, started: impl FnMut(*mut pg_sys::PlanState)) {
        match self.owner {
            Some(owner) => session::as_owner(owner, || self.start_each_plan(started)),
            None => self.start_each_plan(started),
        }
    }

    fn start_each_plan(&self, mut started: impl FnMut(*mut pg_sys::PlanState)) {
        #[cfg(since_pg16)]
        const GENERIC: u32 = pg_sys::EXEC_FLAG_EXPLAIN_GENERIC;
        #[cfg(not(since_pg16))]
        const GENERIC: u32 = 0;
        let (plans, lacks_values) = self.plans();
        let flags = pg_sys::EXEC_FLAG_EXPLAIN_ONLY | if lacks_values { GENERIC } else { 0 };
        for plan in plans {
            // SAFETY: see above.
            unsafe {
                let deform = if pg_sys::jit_tuple_deforming { pg_sys::PGJIT_DEFORM } else { 0 };
                (*plan).jitFlags |=
                    (pg_sys::PGJIT_PERFORM | pg_sys::PGJIT_EXPR | deform) as i32 | ONLY_SHOWN;
                self.execute(plan, pg_sys::None_Receiver, flags, |query| {
                    started((*query).planstate)
                });
            }
        }
    }

    /// Plans and runs it in a read-only transaction. Gives the executor's time, and whether workers
    /// may have decided the order of the rows.
    ///
    /// # Safety
    /// The receiver takes any rows.
    pub unsafe fn run(&self, receiver: *mut pg_sys::DestReceiver) -> (Duration, bool) {
        let (plans, _) = self.plans();
        let plan = plans.first().copied().filter(|_| plans.len() == 1).unwrap_or_else(refuse);
        // SAFETY: see above.
        unsafe {
            if !pg_sys::CommandIsReadOnly(plan) {
                refuse_write(plan.cast());
            }
            let start = Instant::now();
            self.execute(plan, receiver, 0, |query| {
                let forward = pg_sys::ScanDirection::ForwardScanDirection;
                #[cfg(not(since_pg18))]
                pg_sys::ExecutorRun(query, forward, 0, true);
                #[cfg(since_pg18)]
                pg_sys::ExecutorRun(query, forward, 0);
                pg_sys::ExecutorFinish(query);
            });
            (start.elapsed(), (*plan).parallelModeNeeded)
        }
    }
}

/// That which may have `INTO`, if this is a `SELECT` or a set operation.
unsafe fn first_select<'a>(node: *mut pg_sys::Node) -> Option<&'a mut pg_sys::SelectStmt> {
    // SAFETY: see above.
    unsafe {
        let mut select =
            ((*node).type_ == NodeTag::T_SelectStmt).then_some(node)?.cast::<pg_sys::SelectStmt>();
        while !(*select).larg.is_null() {
            select = (*select).larg;
        }
        select.as_mut()
    }
}

/// An argument of `EXECUTE`, as a value of its parameter's type.
unsafe fn evaluate(
    argument: *mut pg_sys::Node,
    ty: Oid,
    text: *const c_char,
) -> *mut pg_sys::Const {
    use pg_sys::{CoercionContext::*, CoercionForm::*, ParseExprKind::*};
    // SAFETY: see above.
    unsafe {
        let parser = pg_sys::make_parsestate(ptr::null_mut());
        (*parser).p_sourcetext = text;
        let given = pg_sys::transformExpr(parser, argument, EXPR_KIND_EXECUTE_PARAMETER);
        let cast = pg_sys::coerce_to_target_type(
            parser,
            given,
            pg_sys::exprType(given),
            ty,
            -1,
            COERCION_ASSIGNMENT,
            COERCE_IMPLICIT_CAST,
            -1,
        );
        if cast.is_null() {
            ereport!(
                ERROR,
                PgSqlErrorCode::ERRCODE_DATATYPE_MISMATCH,
                "an argument of EXECUTE cannot be cast to the type of its parameter"
            );
        }
        pg_sys::assign_expr_collations(parser, cast);
        // Only planning puts a call's named and default arguments in their places.
        pg_sys::evaluate_expr(pg_sys::expression_planner(cast.cast()), ty, -1, pg_sys::InvalidOid)
            .cast()
    }
}

unsafe fn refuse_write(statement: *mut pg_sys::Node) {
    // SAFETY: see above.
    unsafe {
        pg_sys::PreventCommandIfReadOnly(pg_sys::GetCommandTagName(pg_sys::CreateCommandTag(
            statement,
        )))
    }
}

fn refuse<T>() -> T {
    ereport!(
        ERROR,
        PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
        "the query must be one SELECT, INSERT, UPDATE, DELETE or MERGE statement"
    );
}
