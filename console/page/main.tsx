import { render } from 'preact';

render(<h1>Stagecue</h1>, document.body);
