/** Each takes an env's ref, which is all that its history holds of the env. Its id is `<kind>:<ref>`. */
export const LIFECYCLE_WORKFLOWS = { reset: 'resetEnvWorkflow', delete: 'deleteEnvWorkflow' } as const;
