import { signIn } from './session.ts';
import { Field, Form } from './ui/form.tsx';
import { useTitle } from './ui/page.tsx';

export function SignIn({ problem }: { problem?: string }) {
  useTitle('Sign in');
  return (
    <main class="sign-in">
      <div class="card">
        <img src="icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Stagecue</h1>
        <p class="muted">
          Open the link that <code>stagecue up</code> printed, or enter the control token.
        </p>
        <Form submit="Sign in" problem={problem} onSubmit={({ token = '' }) => signIn(token)}>
          <Field label="Control token">
            <input name="token" type="password" autocomplete="off" required />
          </Field>
        </Form>
      </div>
    </main>
  );
}
