export { parsePayload } from '../../../protocols/laravel/payload.ts';

export const hiddenArguments = '(not shown: Laravel stores arguments as a serialised PHP object that may hold secrets)';
